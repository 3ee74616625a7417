// A fleet of eager callers in front of a dependency, in simulated time. It runs the cap's real arithmetic.
import { limitOf, newCap, observe, type Sample } from '../../../client/bulkhead/local/adaptive-cap.js';

export interface Dependency {
  /** What a call does when `capacity` others are running: get a 429, wait its turn, or slow all of them down. */
  excess: 'refuses' | 'queues' | 'slows';
  /** Both take the time in unloaded latencies. `work` gives one call's own latency, in the same unit. */
  capacity(time: number): number;
  work?(time: number, random: () => number): number;
  /** The share of calls that are refused whatever the load. */
  background?(time: number): number;
  /** How long a refusal takes, in unloaded latencies. */
  refusalTime?: number;
  /** Each refusal carries this `Retry-After`, in unloaded latencies, and a breaker stops all calls for that long. */
  pause?: number;
}

export interface Setup {
  seed: number;
  latencyMs: number;
  replicas: number;
  /** In unloaded latencies. */
  duration: number;
  dependency: Dependency;
  callers?: number;
}

/** One call that ended, and the cap at that moment. Times are in unloaded latencies. */
export interface Ended {
  at: number;
  latency: number;
  refused: boolean;
  limit: number;
}

const BOUNDS = { minConcurrent: 1, maxConcurrent: 200 };
const ROUND_TRIP_MS = 0.2;

class Timeline {
  now = 0;
  /** Latest first. */
  readonly #events: { at: number; run: () => void }[] = [];

  after(ms: number, run: () => void) {
    const at = this.now + ms;
    const events = this.#events;
    let index = events.length;
    for (; index > 0 && events[index - 1].at <= at; index--) events[index] = events[index - 1];
    events[index] = { at, run };
  }

  runUntil(endMs: number) {
    for (let event = this.#events.pop(); event && event.at < endMs; event = this.#events.pop()) {
      this.now = event.at;
      event.run();
    }
  }
}

/** The Park-Miller generator. */
function seededRandom(seed: number) {
  let state = seed * 7_654_321;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}

const emptySample = (): Sample => ({ count: 0, sumMs: 0, sumSquares: 0, overloads: 0 });

export function simulate({ seed, latencyMs, replicas, duration, dependency, callers = 150 }: Setup): Ended[] {
  const random = seededRandom(seed);
  const [timeline, cap, ended] = [new Timeline(), newCap(0), [] as Ended[]];
  const time = () => timeline.now / latencyMs;
  /** Each replica has one script call in flight, and gathers what ends meanwhile. */
  const fleet = Array.from({ length: replicas }, () => ({ unsent: emptySample(), sending: false }));
  type Replica = (typeof fleet)[number];
  const waiters = Array.from({ length: callers }, (_, index) => fleet[index % replicas]);
  const backlog: (() => void)[] = [];
  let [permits, running, pausedUntil] = [0, 0, 0];
  let limit = limitOf(cap, BOUNDS);

  function promote(releaser?: Replica) {
    while (permits < limit && waiters.length > 0) {
      const replica = waiters.shift() as Replica;
      permits++;
      // Another replica's waiter gets a message, and then asks.
      timeline.after(ROUND_TRIP_MS * (replica === releaser ? 0.5 : 1.5) * (0.5 + random()), () => call(replica));
    }
  }

  function send(replica: Replica) {
    const sample = replica.unsent;
    const released = sample.count + sample.overloads;
    replica.sending = released > 0;
    if (released === 0) return;
    replica.unsent = emptySample();
    timeline.after(ROUND_TRIP_MS, () => send(replica));
    timeline.after(ROUND_TRIP_MS / 2, () => {
      observe(cap, BOUNDS, sample, permits, Math.floor(timeline.now));
      limit = limitOf(cap, BOUNDS);
      permits -= released;
      for (let n = 0; n < released; n++) waiters.push(replica);
      promote(replica);
    });
  }

  function call(replica: Replica) {
    if (timeline.now < pausedUntil) return timeline.after(pausedUntil - timeline.now + random(), () => call(replica));
    const startedAt = timeline.now;
    const end = (refused: boolean) => {
      const ms = timeline.now - startedAt;
      ended.push({ at: time(), latency: ms / latencyMs, refused, limit });
      const { unsent } = replica;
      if (refused && dependency.pause) {
        unsent.pause = { ms: dependency.pause * latencyMs, limit };
        pausedUntil = timeline.now + unsent.pause.ms;
      }
      if (refused) unsent.overloads++;
      else {
        unsent.count++;
        unsent.sumMs += ms;
        unsent.sumSquares += ms * ms;
      }
      if (!replica.sending) send(replica);
    };
    const serve = () => {
      running++;
      const load = dependency.excess === 'slows' ? Math.max(1, running / dependency.capacity(time())) : 1;
      const work = (dependency.work?.(time(), random) ?? 1) * (0.97 + 0.06 * random());
      timeline.after(latencyMs * work * load, () => {
        running--;
        while (backlog.length > 0 && running < dependency.capacity(time())) backlog.shift()?.();
        end(false);
      });
    };
    const isFull = running >= dependency.capacity(time());
    if (random() < (dependency.background?.(time()) ?? 0) || (isFull && dependency.excess === 'refuses')) {
      timeline.after(latencyMs * (dependency.refusalTime ?? 0.01), () => end(true));
    } else if (isFull && dependency.excess === 'queues') backlog.push(serve);
    else serve();
  }

  promote();
  timeline.runUntil(duration * latencyMs);
  return ended;
}

/** The calls that ended between two times. `throughput` counts successes in each unloaded latency. */
export function summarise(all: readonly Ended[], from: number, to: number) {
  const calls = all.filter(({ at }) => at >= from && at < to);
  const successes = calls.filter(({ refused }) => !refused);
  const latencies = new Float64Array(successes.map(({ latency }) => latency)).sort();
  return {
    throughput: latencies.length / (to - from),
    refusedShare: 1 - latencies.length / calls.length,
    median: latencies[latencies.length >> 1],
  };
}
