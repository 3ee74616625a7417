// The options of calendar quotas, and the checks that a schema cannot make.
import { Type } from '@sinclair/typebox';
import { ConfigError } from '../core/errors.js';
import { Count } from '../core/options.js';
import { type Calendar, isTimeZone } from './calendar.js';
import type { CalendarRule, Rule, RuleLimits } from './types.js';

/** Those that a call may set too. */
export const zoneProperties = {
  timeZone: Type.Optional(Type.String()),
  anchorDay: Type.Optional(Count(1, 31)),
};

export const calendarProperties = {
  period: Type.Optional(Type.Union([Type.Literal('day'), Type.Literal('week'), Type.Literal('month')])),
  ...zoneProperties,
};

/** Either kind of rule, before it has been checked to be one of them. */
export type DeclaredRule = Omit<Rule, 'windowMs'> & RuleLimits & Partial<Pick<CalendarRule, 'period'>>;

export const mentionsCalendar = (rule: unknown): boolean =>
  Object.keys(calendarProperties).some((option) => option in Object(rule));

/** The calendar of a rule with a `period`, with the default zone and anchor day. */
export function calendarOf({ algorithm, period, align }: DeclaredRule, path: string): Calendar | undefined {
  if (period === undefined) return undefined;
  if (algorithm !== 'fixed-window') throw new ConfigError(`${path}period`, 'applies only to a fixed-window');
  if (align) throw new ConfigError(`${path}align`, 'cannot be used with period, which already follows the clock');
  return { period, timeZone: 'UTC', anchorDay: 1 };
}

export function checkCalendarLimits(calendar: Calendar | undefined, limits: RuleLimits, path: string): void {
  const { windowMs, timeZone, anchorDay } = limits;
  if (calendar && windowMs !== undefined) throw new ConfigError(`${path}windowMs`, 'cannot be used with period');
  if (anchorDay !== undefined && calendar?.period !== 'month') {
    throw new ConfigError(`${path}anchorDay`, "applies only to a rule with period: 'month'");
  }
  if (timeZone === undefined) return;
  if (!calendar) throw new ConfigError(`${path}timeZone`, 'applies only to a rule with a period');
  if (!isTimeZone(timeZone)) {
    throw new ConfigError(
      `${path}timeZone`,
      "must be an IANA time zone, such as 'Europe/London' or 'UTC', and not an abbreviation or an offset",
    );
  }
}
