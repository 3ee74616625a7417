// Moments, as the page writes them.
export const timeOfDay = (epochMs: number): string => new Date(epochMs).toLocaleTimeString('en-GB');

/** In the browser's time zone, with the date unless it is today. */
export function clockTime(epochMs: number): string {
  const date = new Date(epochMs);
  if (date.toDateString() === new Date().toDateString()) return timeOfDay(epochMs);
  return `${date.toLocaleDateString('en-GB', { day: 'numeric', month: 'short' })} ${timeOfDay(epochMs)}`;
}
