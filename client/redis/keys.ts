// The names of keys and channels, which are part of the stored format.
import type { PolicyKind } from '../core/events.js';

const PLAIN = /^[A-Za-z0-9_.-]*$/;

/** Percent-encodes everything outside `A-Za-z0-9_.-`, so that users' text never reads as a separator or a hash tag. */
export function encode(text: string): string {
  if (PLAIN.test(text)) return text;
  return encodeURIComponent(text).replace(/[!'()*~]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
}

/** Key and channel names for one namespace: `<namespace>:v1:<kind>:{<name>[:<subject>]}[:<part>]`. */
export class Keys {
  readonly prefix: string;

  constructor(namespace: string) {
    this.prefix = `${namespace}:v1`;
  }

  /** The base key of a policy, or of one subject. Other keys add `:<part>` to it, and so share its Cluster slot. */
  of(kind: PolicyKind, name: string, subject?: string): string {
    return this.ofPolicy(kind, name)(subject);
  }

  /** `of` for many subjects of one policy. */
  ofPolicy(kind: PolicyKind, name: string): (subject: string | undefined) => string {
    const opening = `${this.prefix}:${kind}:{${encode(name)}`;
    const [own, beforeSubject] = [`${opening}}`, `${opening}:`];
    return (subject) => (subject === undefined ? own : `${beforeSubject}${encode(subject)}}`);
  }

  /** The subject whose base key this is, if it is one of that policy's. */
  subjectOf(key: string, kind: PolicyKind, name: string): string | undefined {
    const opening = this.of(kind, name, '').slice(0, -1);
    return key.startsWith(opening) ? decodeURIComponent(key.slice(opening.length, -1)) : undefined;
  }

  /** A key of the registry, the patches or the audit log, which share one slot. */
  fleet(part: string): string {
    return `${this.prefix}:fleet:{fleet}:${part}`;
  }

  probe(tag: number): string {
    return `${this.prefix}:probe:{${tag}}`;
  }

  /** Channels are common to all of a server's databases, so the name has to tell them apart. */
  channel(database: number): string {
    return `${this.prefix}:events:${database}`;
  }
}
