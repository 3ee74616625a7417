import type { BreakerInfo, LimiterInfo } from '../../../../client/admin/schemas.js';
import type { TripRule } from '../../../../client/breaker/types.js';
import { count, number, percent, period } from './format.js';

export function ruleText({ limit, windowMs, burst }: LimiterInfo['rules'][string]): string {
  return `${number(limit)} per ${period(windowMs)}${burst === undefined || burst === limit ? '' : `, burst ${number(burst)}`}`;
}

export function tripText({ options }: BreakerInfo): string {
  const trip = options?.trip as TripRule | undefined;
  if (!trip) return '';
  if ('consecutiveFailures' in trip) return `${count(trip.consecutiveFailures, 'failure')} in a row`;
  const amount = 'failures' in trip ? count(trip.failures, 'failure') : `${percent(trip.failureRate)} failing`;
  return `${amount} in ${period(trip.windowMs)}`;
}
