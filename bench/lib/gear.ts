// For workers only.
import { createSwitchgear, type Switchgear } from 'switchgear';

/** A client on its defaults, closed with the worker. If it finds Redis down the worker dies, which fails the suite. */
export function healthyGear(url: string): Switchgear {
  const gear = createSwitchgear({ redis: url });
  const die = (reason: string): never => {
    console.error(`Switchgear was degraded: ${reason}`);
    process.exit(1);
  };
  gear.on('degraded', ({ reason }) => die(reason));
  // A failed script call is answered locally too, though it is no outage.
  gear.on('warning', ({ code, message }) => code === 'REDIS_ERROR' && die(message));
  process.once('disconnect', gear.close);
  return gear;
}
