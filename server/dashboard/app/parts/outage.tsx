import type { JSX } from 'preact';
import { useFleet } from '../data/hooks.js';
import { clockTime } from '../model/format.js';

const OUTAGES: Record<string, [headline: string, meaning: string]> = {
  UNREACHABLE: ['The admin server is not answering.', 'Replicas do not depend on it, and carry on.'],
  STORE_UNAVAILABLE: [
    'The admin server cannot reach Redis.',
    'Replicas that cannot either are following their whenRedisDown setting. Changes have to wait.',
  ],
};

export function Outage(): JSX.Element | null {
  const { problem, goodAt } = useFleet();
  if (!problem) return null;
  const [headline, meaning] = OUTAGES[problem.code] ?? ['The fleet cannot be read.', `${problem.message}.`];
  return (
    <p role="alert" class="outage">
      <strong>{headline}</strong> {meaning} {goodAt && `What you see is from ${clockTime(goodAt)}. `}Trying again.
    </p>
  );
}
