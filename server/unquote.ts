/** Trims a setting, and drops the quotes around it. A Docker env file and cmd.exe both keep them in the value. */
export function unquote(text: string): string {
  const trimmed = text.trim();
  return /^("[^"]*"|'[^']*')$/.test(trimmed) ? trimmed.slice(1, -1).trim() : trimmed;
}
