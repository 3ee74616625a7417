// The public interface of `createAdmin`. Requests and responses are in schemas.ts.
import type { Subject } from '../../client/limiter/types.js';
import type {
  AdminEvent,
  AssignPlanBody,
  AuditQuery,
  AuditRecord,
  BanBody,
  BreakerChange,
  BreakerDetail,
  BreakerInfo,
  BreakerSubject,
  BulkheadDetail,
  BulkheadInfo,
  BusySubjects,
  BusySubjectsQuery,
  ChangeBody,
  ClearBanBody,
  ClearOverrideBody,
  ClearPlanBody,
  ControlsQuery,
  ExportDocument,
  HeldSubject,
  HoldBody,
  ImportOptions,
  ImportResult,
  LimiterInfo,
  ListQuery,
  Outage,
  OutageQuery,
  OverrideBody,
  Page,
  PatchBody,
  PipelineInfo,
  ReplicaList,
  ResetBody,
  SubjectControls,
  TopQuery,
  TopSubjects,
  TrafficQuery,
  Usage,
} from './schemas.js';

/** Options of `createAdmin`. */
export interface AdminOptions {
  /** Whom the audit log names. Default: the client's `replica` label. */
  actor?: string | undefined;
}

/** Aims an action at one subject's circuit or bulkhead, instead of the policy's own. */
interface OfSubject {
  subject?: Subject | undefined;
}

/** Aims an action at one member of a subject. */
interface OfMember {
  member?: Subject | undefined;
}

/** The actions that every kind of policy has. */
export interface PolicyAdmin<Item, Detail> {
  list(query?: ListQuery & TrafficQuery): Promise<Page<Item>>;
  /** Merges options into the live patch, leaving its other fields alone. */
  patch(name: string, change: PatchBody): Promise<Detail>;
  /** Removes the whole patch. */
  clearPatch(name: string, options?: ChangeBody): Promise<Detail>;
}

/** Operators' actions on breakers. */
export interface BreakerAdmin extends PolicyAdmin<BreakerInfo, BreakerDetail> {
  get(name: string, options?: OfSubject & TrafficQuery): Promise<BreakerDetail>;
  /** Holds the circuit open until it is reset, or for `forMs` and then half-open. */
  trip(name: string, options?: HoldBody & OfSubject): Promise<BreakerChange>;
  /** Holds the circuit closed until it is reset, or for `forMs`. */
  bypass(name: string, options?: HoldBody & OfSubject): Promise<BreakerChange>;
  /** Closes the circuit, and clears its hold and counts. */
  reset(name: string, options?: ResetBody & OfSubject): Promise<BreakerChange>;
  /** The subjects that are held open or closed. */
  holds(name: string, query?: ListQuery): Promise<Page<HeldSubject>>;
  /** The subjects whose circuits are not closed, or are held. */
  subjects(name: string, query?: ListQuery): Promise<Page<BreakerSubject>>;
}

/** Operators' actions on limiters. */
export interface LimiterAdmin extends PolicyAdmin<LimiterInfo, LimiterInfo> {
  get(name: string, options?: TrafficQuery): Promise<LimiterInfo>;
  /** One subject's decision, with nothing spent. */
  usage(name: string, subject: Subject, options?: OfMember): Promise<Usage>;
  /** Forgets usage and lockout. An override, ban or assigned plan stays. */
  clearUsage(name: string, subject: Subject, options?: ChangeBody & OfMember): Promise<Usage>;
  /** Gives one subject its own limits, which beat its plan. A temporary override lies over a permanent one. */
  override(name: string, subject: Subject, change: OverrideBody): Promise<Usage>;
  /** Removes one override: the temporary one if there is one, unless `layer` says otherwise. */
  clearOverride(name: string, subject: Subject, options?: ClearOverrideBody): Promise<Usage>;
  /** Puts one subject on a plan, whichever plan its calls name. */
  assignPlan(name: string, subject: Subject, change: AssignPlanBody): Promise<Usage>;
  clearPlan(name: string, subject: Subject, options?: ClearPlanBody): Promise<Usage>;
  /** Refuses every call of the subject, even under `shadow`. */
  ban(name: string, subject: Subject, options?: BanBody): Promise<Usage>;
  clearBan(name: string, subject: Subject, options?: ClearBanBody): Promise<Usage>;
  /** The fleet's heaviest subjects of the last five minutes. */
  top(name: string, query?: TopQuery): Promise<TopSubjects>;
  /** Every subject with an override or a ban, or with `type: 'assignments'`, an assigned plan. */
  overrides(name: string, query?: ControlsQuery): Promise<Page<SubjectControls>>;
}

/** Operators' actions on bulkheads. */
export interface BulkheadAdmin extends PolicyAdmin<BulkheadInfo, BulkheadDetail> {
  get(name: string, options?: OfSubject & TrafficQuery): Promise<BulkheadDetail>;
  /** The subjects with the most permits and waiting calls. */
  subjects(name: string, query?: BusySubjectsQuery): Promise<BusySubjects>;
  /** Frees a permit's place, and aborts its holder's signal. */
  revoke(name: string, id: string, options?: ChangeBody & OfSubject): Promise<BulkheadDetail>;
}

/**
 * What the admin server's routes do, for code. Every change is audited and resolves to the new state. Actions reject
 * with a `SwitchgearError` whose `code` is the one the route would answer.
 */
export interface Admin {
  readonly breakers: BreakerAdmin;
  readonly limiters: LimiterAdmin;
  readonly bulkheads: BulkheadAdmin;
  pipelines(query?: ListQuery): Promise<Page<PipelineInfo>>;
  replicas(): Promise<ReplicaList>;
  /** Breakers' outages, newest first. */
  outages(query?: OutageQuery): Promise<Page<Outage>>;
  /** Operators' changes, newest first. */
  audit(query?: AuditQuery): Promise<Page<AuditRecord>>;
  /** Every hold, patch, override, ban and assignment in force. */
  export(): Promise<ExportDocument>;
  /** Restores an export, with its authors, reasons and end times. A bad document changes nothing. */
  import(document: ExportDocument, options?: ImportOptions): Promise<ImportResult>;
  /** Adds a listener for what happens in the fleet, and returns the function that removes it. */
  events(listener: (event: AdminEvent) => unknown): () => void;
}
