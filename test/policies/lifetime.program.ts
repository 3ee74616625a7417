import { pipeline, retry, shedLoad, TimeoutError, timeout } from 'switchgear';

let loadedFetch = false;
Object.defineProperty(globalThis, 'Response', { get: () => (loadedFetch = true) });

const policy = pipeline(
  shedLoad({ maxEventLoopDelayMs: 60_000 }),
  retry({ jitter: 'none', baseDelayMs: 20 }),
  timeout(3_600_000),
);
policy
  .execute(({ attempt }) => (attempt === 1 ? Promise.reject(new TimeoutError(1)) : { attempt }))
  .then((value) => console.log(JSON.stringify({ ...value, loadedFetch })));
