import type { Checker } from '../checker.js';

/** A client emits `degraded` and `recovered` in turn. */
export default (function* ({ clients }) {
  for (const { id, events } of clients) {
    const changes = events.filter(({ name }) => name === 'degraded' || name === 'recovered');
    const stray = changes.find(({ name }, index) => name !== (index % 2 === 0 ? 'degraded' : 'recovered'));
    if (stray) yield { message: `client ${id} emitted ${stray.name} out of turn, at ${stray.at}`, calls: [] };
  }
} satisfies Checker);
