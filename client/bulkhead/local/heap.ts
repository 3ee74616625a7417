// A binary heap that can remove any item in O(log n).

/** Remove an item before changing what it is ordered by. */
export class Heap<Item> {
  readonly #items: Item[] = [];
  readonly #positions = new Map<Item, number>();

  /** `compare` is negative if `a` comes first, as for `sort`. */
  constructor(private readonly compare: (a: Item, b: Item) => number) {}

  get first(): Item | undefined {
    return this.#items[0];
  }

  get size(): number {
    return this.#items.length;
  }

  add(item: Item): void {
    this.#settle(item, this.#items.length);
  }

  remove(item: Item): void {
    const position = this.#positions.get(item);
    if (position === undefined) return;
    this.#positions.delete(item);
    const last = this.#items.pop() as Item;
    if (last !== item) this.#settle(last, position);
  }

  /** Moves a gap at `start` up or down to where `item` belongs, and fills it. */
  #settle(item: Item, start: number): void {
    const at = (position: number): Item => this.#items[position] as Item;
    let gap = start;
    for (let parent = (gap - 1) >> 1; gap > 0 && this.compare(item, at(parent)) < 0; parent = (gap - 1) >> 1) {
      this.#put(at(parent), gap);
      gap = parent;
    }
    for (let child = 2 * gap + 1; child < this.size; child = 2 * gap + 1) {
      if (child + 1 < this.size && this.compare(at(child + 1), at(child)) < 0) child++;
      if (this.compare(item, at(child)) <= 0) break;
      this.#put(at(child), gap);
      gap = child;
    }
    this.#put(item, gap);
  }

  #put(item: Item, position: number): void {
    this.#items[position] = item;
    this.#positions.set(item, position);
  }
}
