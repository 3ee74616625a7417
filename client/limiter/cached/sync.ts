import type { Runtime } from '../../fleet/runtime.js';
import { RedisFailure } from '../../redis/call.js';
import type { Store } from '../../redis/store.js';
import type { LocalLimiter } from '../local.js';
import type { LimiterPolicy } from '../options.js';
import type { TakeRequest, TakeResult } from '../request.js';
import * as script from '../script.js';
import type { Block } from './block.js';
import { OutstandingTokens } from './outstanding.js';

/** Takes and returns blocks in the background. A call whose reply is lost may lose its block. */
export class BlockSync {
  readonly outstanding = new OutstandingTokens();
  readonly #takes = new Set<Promise<void>>();
  readonly #refunds = new Set<Promise<void>>();

  constructor(
    private readonly runtime: Runtime,
    private readonly store: Store,
    private readonly local: LocalLimiter,
  ) {}

  /** `onResult` gets nothing if Redis gave no answer. It runs before the callbacks of takes that were sent later. */
  take(policy: LimiterPolicy, request: TakeRequest, onResult: (result: TakeResult | undefined) => void): void {
    const { known, debts } = this.local;
    const { changesHeard } = known;
    void debts?.payFor(request);
    this.outstanding.add(request);
    const finish = (result: TakeResult | undefined): void => {
      if (result?.status !== 'allowed') this.outstanding.remove(request);
      onResult(result);
    };
    const answered = new Promise<void>((resolve, reject) => {
      const onReply = (result: TakeResult): void => {
        known.note(policy, request, result, changesHeard);
        finish(result);
        resolve();
      };
      script.take(this.store, request, this.runtime, onReply, reject);
    });
    void track(
      this.#takes,
      answered.catch(() => finish(undefined)),
    );
  }

  /** For a block that has nothing left to return. */
  discard(block: Block): void {
    this.outstanding.remove(block.request);
  }

  /** Never rejects. */
  refund(policy: LimiterPolicy, block: Block): Promise<void> {
    const { request, reply } = block;
    const corrections = block.refund();
    const refunded = script
      .settle(this.store, request, corrections, reply.result.at)
      .then(() => this.local.known.noteSettled(policy, request, corrections))
      .finally(() => this.outstanding.remove(request));
    return track(
      this.#refunds,
      refunded.catch((error) => {
        if (error instanceof RedisFailure) error.ifNotRun(() => this.local.debts?.refundLater(request, corrections));
      }),
    );
  }

  /** Waits for the blocks that are on their way, and then for the refunds, theirs included. Never rejects. */
  async drain(): Promise<void> {
    await Promise.all(this.#takes);
    await Promise.all(this.#refunds);
  }
}

function track(pending: Set<Promise<void>>, call: Promise<void>): Promise<void> {
  pending.add(call);
  return call.then(() => void pending.delete(call));
}
