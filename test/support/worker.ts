export interface Request {
  id: number;
  method: string;
  args: unknown[];
}

export type Reply = { ready: true } | { id: number; value: unknown } | { id: number; error: object };

/** The arguments given to `spawnWorker`. */
export function workerArgs<Args>(): Args {
  return JSON.parse(process.argv[2] ?? 'null');
}

/**
 * Answers `worker.call(...)` from the test, and lets `spawnWorker` resolve. The link to the test keeps the
 * process alive until `worker.disconnect()`.
 */
export function serve<Methods extends Record<string, (...args: never[]) => unknown>>(methods: Methods): Methods {
  const send = (reply: Reply) => process.connected && process.send?.(reply);
  process.on('message', async ({ id, method, args }: Request) => {
    try {
      send({ id, value: await methods[method](...(args as never[])) });
    } catch (thrown) {
      const error = thrown instanceof Error ? thrown : new Error(String(thrown));
      // Cloning an Error drops its own fields, such as `code`.
      send({ id, error: { ...error, name: error.name, message: error.message, stack: error.stack } });
    }
  });
  send({ ready: true });
  return methods;
}
