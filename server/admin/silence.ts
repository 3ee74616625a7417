// When a replica counts as silent. The dashboard bundles this file, so it imports nothing.

/** Heartbeats come each second, so a replica that has missed three is cut off or stalled. */
export const SILENT_MS = 3500;

export const isSilent = ({ lastSeenAt }: { lastSeenAt: number }, now: number): boolean => now - lastSeenAt >= SILENT_MS;
