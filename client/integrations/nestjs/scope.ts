import type { ExecutionContext } from '@nestjs/common';

/** What one decorator says of a route or controller. Without a `guard` it skips. Without a `name`, it skips all. */
interface Setting {
  name?: string;
  guard?: object;
}

const SETTINGS = 'switchgear:rate-limits';

const settingsOf = (target: object): Setting[] => Reflect.getOwnMetadata(SETTINGS, target) ?? [];

export function WithSettings(...settings: Setting[]): ClassDecorator & MethodDecorator {
  return (owner: object, _key?: string | symbol, descriptor?: PropertyDescriptor): void => {
    const target = descriptor?.value ?? owner;
    Reflect.defineMetadata(SETTINGS, [...settingsOf(target), ...settings], target);
  };
}

/** Nearest first: the route, its controller, and the classes that the controller extends. */
function* scopesOf(context: ExecutionContext): Generator<object> {
  yield context.getHandler();
  for (let type = context.getClass(); type !== null; type = Object.getPrototypeOf(type)) yield type;
}

/** Whether a guard charges this route. The nearest scope that limits by `name`, or skips it, decides. */
export function applies(guard: object, name: string, context: ExecutionContext): boolean {
  for (const scope of scopesOf(context)) {
    const settings = settingsOf(scope).filter((setting) => (setting.name ?? name) === name);
    if (settings.length > 0) return settings.some((setting) => setting.guard === guard);
  }
  return true;
}
