// What Redis's error texts mean. Redis 6.2 wraps an error raised inside a script in text of its own, so the patterns
// match anywhere.

const CANNOT_SERVE = /\b(READONLY|OOM|LOADING|BUSY|MISCONF|NOREPLICAS|MASTERDOWN|CLUSTERDOWN)\b/;
const DENIED = /\b(WRONGPASS|NOAUTH|NOPERM)\b|ACL failure|user executing the script can't|DB index is out of range/;
const MISSING_IN_SCRIPT = /Unknown (\w+ )?command called from|command is not allowed from script/;

/** Redis is there, and says that it cannot serve. */
export const cannotServe = (message: string): boolean => CANNOT_SERVE.test(message);

/** The credentials, the ACL or the database number are wrong. */
export const isDenied = (message: string): boolean => DENIED.test(message);

/** The connection leads to a replica, and only a new one can find the primary. */
export const isReplica = (message: string): boolean => /\b(READONLY|MASTERDOWN)\b/.test(message);

/** A key holds what something else wrote, so asking again cannot help. */
export const isForeignValue = (message: string): boolean => /\bWRONGTYPE\b|value is not an integer/.test(message);

/** A script called a command that the server does not have, or keeps from scripts. The error does not say which. */
export const isMissingInScript = (message: string): boolean => MISSING_IN_SCRIPT.test(message);

export const isScriptMissing = (message: string): boolean => message.startsWith('NOSCRIPT');

/** What went wrong, without the arguments that Redis quotes for a command it does not know. They may be secrets. */
export function errorText({ message, code }: NodeJS.ErrnoException): string {
  return message.replace(/,? with args beginning with:.*/s, '') || String(code);
}
