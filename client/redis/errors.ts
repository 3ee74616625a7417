// Redis 6.2 wraps an error raised inside a script in text of its own, so all of these match anywhere.

const CANNOT_SERVE = /\b(READONLY|OOM|LOADING|BUSY|MISCONF|NOREPLICAS|MASTERDOWN|CLUSTERDOWN)\b/;
const DENIED = /\b(WRONGPASS|NOAUTH|NOPERM)\b|ACL failure|user executing the script can't|DB index is out of range/;
const REDIRECTED = /^Too many Cluster redirections.*\b(TRYAGAIN|MOVED|ASK)\b/;

/** Redis is there, and says that it cannot serve. */
export const cannotServe = (message: string): boolean => CANNOT_SERVE.test(message);

/** The credentials, the ACL or the database number are wrong. */
export const isDenied = (message: string): boolean => DENIED.test(message);

/** The connection leads to a replica, and only a new one can find the primary. */
export const isReplica = (message: string): boolean => /\b(READONLY|MASTERDOWN)\b/.test(message);

/** A key holds what something else wrote, so asking again cannot help. */
export const isForeignValue = (message: string): boolean => /\bWRONGTYPE\b|value is not an integer/.test(message);

/** The slot is on the move, and no node ran the script. */
export const isRedirected = (message: string): boolean => REDIRECTED.test(message);

export const isScriptMissing = (message: string): boolean => message.startsWith('NOSCRIPT');
