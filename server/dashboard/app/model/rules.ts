import type { TripRule } from '../../../../client/breaker/types.js';
import type { BreakerInfo, Usage } from '../../../admin/schemas.js';
import { count, number, percent, period } from './format.js';

export function ruleText(rule: Usage['limits'][string]): string {
  const { limit, windowMs, burst, period: calendarPeriod, timeZone = 'UTC', anchorDay = 1 } = rule;
  if (calendarPeriod) {
    return `${number(limit)} per calendar ${calendarPeriod}${anchorDay > 1 ? ` from day ${anchorDay}` : ''} (${timeZone})`;
  }
  return `${number(limit)} per ${period(windowMs)}${burst === undefined || burst === limit ? '' : `, burst ${number(burst)}`}`;
}

export function tripText({ options }: BreakerInfo): string {
  const trip = options?.trip as TripRule | undefined;
  if (!trip) return '';
  if ('consecutiveFailures' in trip) return `${count(trip.consecutiveFailures, 'failure')} in a row`;
  if ('failures' in trip) return `${count(trip.failures, 'failure')} in ${period(trip.windowMs)}`;
  const { failureRate, slowCallMs, slowCallRate = failureRate, windowMs } = trip;
  const slow = slowCallMs ? ` or ${percent(slowCallRate)} slower than ${period(slowCallMs)}` : '';
  return `${percent(failureRate)} failing${slow} in ${period(windowMs)}`;
}
