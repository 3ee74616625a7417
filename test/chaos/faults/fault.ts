import type { Topology } from '../deployments/index.js';
import type { Deployment, Node } from '../deployments/node.js';
import type { Fleet } from '../fleet.js';
import type { FaultRecord, Fields } from '../history.js';
import type { Random } from '../random.js';

export interface FaultContext {
  deployment: Deployment;
  fleet: Fleet;
  /** The master to act on. */
  node: Node;
  /** The client to act on. */
  seat: number;
  /** How long to keep the fault up. */
  ms: number;
  random: Random;
  /** Adds what the fault chose to its record. */
  note(detail: Fields): void;
}

export interface Fault {
  /** Default: all. */
  on?: Topology[];
  /** The least and most for `ms`. */
  ms: [number, number];
  /** Set if the fault gives clients no reason to find Redis down. */
  harmless?: true;
  losesWrites?: true;
  cuts?: FaultRecord['cuts'];
  /** Resolves once the fault is over, and has been undone. */
  inject(context: FaultContext): Promise<void>;
}
