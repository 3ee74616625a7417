import type { Redis } from 'ioredis';

/** Spares a connection that is still being opened, or a slow lookup would never finish. `connectTimeout` ends those. */
export function hangUp({ stream }: Redis): void {
  if (stream && !stream.connecting) stream.destroy();
}
