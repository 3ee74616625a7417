/**
 * The requests that one middleware has let through, so that it counts a request once however often it is mounted on
 * the request's way. The mark is kept on the request: a WeakSet slows garbage collection.
 */
export class Passed {
  readonly #mark = Symbol('switchgear.passed');

  has(request: object): boolean {
    return Reflect.get(request, this.#mark) === true;
  }

  add(request: object): void {
    Reflect.set(request, this.#mark, true);
  }

  delete(request: object): void {
    Reflect.set(request, this.#mark, false);
  }
}
