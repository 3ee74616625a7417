import { Inject } from '@nestjs/common';
import { checkName } from '../../core/validate.js';

type Injection = PropertyDecorator & ParameterDecorator;

/** The client's injection token. Tokens are text, so that Nest's errors show them, and copies of this module agree. */
export const SWITCHGEAR = 'Switchgear';

/** The injection token of a limiter. */
export const limiterToken = (name: string): string => `Switchgear limiter ${checkName(name)}`;
/** The injection token of a breaker. */
export const breakerToken = (name: string): string => `Switchgear breaker ${checkName(name)}`;
/** The injection token of a bulkhead. */
export const bulkheadToken = (name: string): string => `Switchgear bulkhead ${checkName(name)}`;

/** Injects the client. */
export const InjectSwitchgear = (): Injection => Inject(SWITCHGEAR);
/** Injects one of the module's `limiters`. */
export const InjectLimiter = (name: string): Injection => Inject(limiterToken(name));
/** Injects one of the module's `breakers`. */
export const InjectBreaker = (name: string): Injection => Inject(breakerToken(name));
/** Injects one of the module's `bulkheads`. */
export const InjectBulkhead = (name: string): Injection => Inject(bulkheadToken(name));
