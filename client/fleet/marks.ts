// A mark is an entry in Redis's index of what operators have set on subjects: holds, bans, overrides and plans.
//
// Each policy reads its marked subjects ahead of time, so that a ban holds in an outage even for a subject that this
// replica has never served. Messages announce later changes. If a message may have been missed, all is read again.
import type { Messages } from './messages.js';
import { type FleetLink, readMarks } from './script.js';

/** Of one policy's subjects that have a hold, a ban or an override, a replica reads this many. */
export const MAX_MARKED_SUBJECTS = 20_000;
/** Every customer may have an assigned plan. So that start-up stays quick, the rest are learnt from replies. */
const MAX_ASSIGNED_SUBJECTS = 500;
const PAGE_SIZE = 100;

/** One policy's interest in its marks. */
interface Watch {
  /** What the marks start with. The rest of each is an encoded subject. */
  readonly prefix: string;
  /** How many of them are read. */
  readonly most: number;
  /** Reads what is set on a page of subjects. */
  load(subjects: string[]): Promise<unknown>;
  /** The subjects that the policy believes to be marked. They are read too, in case a mark was lifted unheard. */
  known(): string[];
}

export class Marks {
  readonly #watches: Watch[] = [];
  readonly #outdated = new Set<Watch>();
  #loading: Promise<void> | undefined;
  /** How many changes by operators Redis had counted at the last heartbeat. */
  #changes: number | undefined;
  /** How many of those no message has announced yet. It is negative while a message is ahead of the heartbeat. */
  #unannounced = 0;

  constructor(
    private readonly link: FleetLink,
    messages: Messages,
  ) {
    link.store.on('subscribed', () => this.invalidate());
    messages.on('audit', () => this.#unannounced--);
  }

  /** Follows a breaker's holds (`'hold'`), a limiter's bans and overrides (`'subject'`), or its assignments (`'plan'`). */
  watch(
    policy: string,
    what: 'hold' | 'subject' | 'plan',
    load: Watch['load'],
    known: Watch['known'] = () => [],
  ): void {
    const most = what === 'plan' ? MAX_ASSIGNED_SUBJECTS : MAX_MARKED_SUBJECTS;
    const watch = { prefix: `${policy}:${what}:`, most, load, known };
    this.#watches.push(watch);
    this.#outdated.add(watch);
  }

  /** Has everything read again after the next heartbeat. */
  invalidate(): void {
    for (const watch of this.#watches) this.#outdated.add(watch);
  }

  /** Takes a heartbeat's count of operators' changes. A message has until the next heartbeat to arrive. */
  observe(changes: number): void {
    const made = changes - (this.#changes ?? changes);
    const missed = this.#unannounced > 0 || made < 0;
    if (missed) this.invalidate();
    this.#unannounced = missed || made === 0 ? 0 : this.#unannounced + made;
    this.#changes = changes;
    void this.load();
  }

  /** Resolves once nothing is out of date, or Redis has failed. The next heartbeat then tries again. */
  load(): Promise<void> {
    this.#loading ??= this.#loadOutdated().finally(() => {
      this.#loading = undefined;
    });
    return this.#loading;
  }

  async #loadOutdated(): Promise<void> {
    // A change made after the read and before the subscription would be missed.
    await this.link.store.subscriber.attempted;
    while (this.#outdated.size > 0) {
      const watches = [...this.#outdated].slice(0, PAGE_SIZE);
      for (const watch of watches) this.#outdated.delete(watch);
      try {
        const lists = await Promise.all(watches.map((watch) => this.#readMarked(watch)));
        for (const [index, watch] of watches.entries()) await loadPages(watch, lists[index] as string[]);
      } catch {
        for (const watch of watches) this.#outdated.add(watch);
        return;
      }
    }
  }

  async #readMarked({ prefix, most }: Watch): Promise<string[]> {
    const subjects: string[] = [];
    // In ASCII, the semicolon follows the colon that ends the prefix.
    const max = `(${prefix.slice(0, -1)};`;
    let min = `[${prefix}`;
    while (subjects.length < most) {
      const page = await readMarks(this.link, min, max, PAGE_SIZE);
      subjects.push(...page.map((mark) => decodeURIComponent(mark.slice(prefix.length))));
      if (page.length < PAGE_SIZE) break;
      min = `(${page.at(-1)}`;
    }
    return subjects;
  }
}

async function loadPages(watch: Watch, marked: string[]): Promise<void> {
  const subjects = [...new Set([...watch.known(), ...marked])];
  for (let start = 0; start < subjects.length; start += PAGE_SIZE) {
    await watch.load(subjects.slice(start, start + PAGE_SIZE));
  }
}
