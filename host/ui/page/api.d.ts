// The JSON that `reeve ui` answers with. docs/reference/ui.md lists the routes.

export interface Command {
  label: string;
  line: string;
}

export interface Problem {
  kind: "disconnected" | "forbidden" | "off" | "waiting" | "not-found" | "invalid" | "failed";
  message: string;
  commands: Command[];
}

export type OrProblem<T> = T | { problem: Problem };

export interface ObjectRef {
  source: string;
  kind: string;
  namespace?: string;
  name: string;
}

export interface Facet {
  value: string;
  count: number;
}

export type Health = "ok" | "warning" | "critical";

export interface Overview {
  target: { kind: "cluster" | "local"; name: string };
  version: string | null;
  health: Health;
  attention: Attention[];
  replicas: Replica[];
  series: { start: string; stepSeconds: number };
  plugins: Plugin[];
  notes: Problem[];
}

export interface Attention {
  severity: "critical" | "warning" | "info";
  title: string;
  detail: string;
  plugin: string | null;
  replicas: string[];
  view: string | null;
  commands: Command[];
}

export interface Replica {
  name: string;
  node: string | null;
  state: "ready" | "not-ready" | "terminating" | "silent";
  leader: boolean;
  version: string | null;
  error: string | null;
}

export type Series = (number | null)[];

export interface Plugin {
  name: string;
  candidate: boolean;
  state: string;
  mode: string | null;
  version: string | null;
  digest: string | null;
  module: string | null;
  hooks: string[];
  health: Health;
  replicas: { serving: number; total: number };
  units: number;
  pending: number;
  failing: number;
  lastMinute: { calls: number; failures: number; rate: number; p50Ms: number | null; p99Ms: number | null };
  series: { rate: Series; failures: Series; p50Ms: Series; p99Ms: Series };
  verdicts: { pass: number; deny: number; warn: number; exempt: number; error: number; refused: number };
}

export interface Violations {
  violations: OrProblem<ViolationPage>;
  exemptions: Exemption[];
  notes: Problem[];
}

export interface ViolationPage {
  current: boolean;
  total: number;
  matching: number;
  offset: number;
  facets: Record<"namespace" | "policy" | "result" | "severity" | "kind", Facet[]>;
  rows: Violation[];
}

export interface Violation {
  object: ObjectRef | null;
  plugin: string;
  policy: string;
  rule: string;
  result: "fail" | "warn" | "error" | "exempt";
  mode: string;
  message: string;
  severity: string;
  category: string;
  exemption: string;
  foundIn: string;
  commands: Command[];
}

export interface Exemption {
  name: string;
  source: string;
  state: "active" | "expired" | "invalid";
  expiring: boolean;
  notAfter: string | null;
  plugins: string[];
  objects: number | null;
  lastUsed: string | null;
  error: string | null;
  commands: Command[];
}

export interface Decisions {
  total: number;
  matching: number;
  facets: Record<"namespace" | "policy" | "outcome", Facet[]>;
  rows: Decision[];
  notes: Problem[];
}

export interface Decision {
  id: string;
  time: string;
  firstTime: string;
  count: number;
  outcome: "refused" | "failed" | "warned";
  user: string;
  verb: string;
  domain: string;
  kind: string;
  subresource: string;
  namespace: string;
  name: string;
  owner: string | null;
  dryRun: boolean;
  plugin: string;
  policy: string;
  rules: string[];
  mode: string;
  message: string;
  replica: string | null;
  object: ObjectRef | null;
  commands: Command[];
}

export interface Changes {
  plugins: PluginChanges[];
  notes: Problem[];
}

export interface PluginChanges {
  name: string;
  pending: boolean;
  serving: Version | null;
  candidate: Version | null;
  shadow: Shadow | null;
  held: Held | null;
  canBacktest: boolean;
  commands: Command[];
}

export interface Version {
  label: string;
  state: string;
  mode: string | null;
  version: string | null;
  digest: string | null;
  configHash: string | null;
  module: string | null;
  error: string | null;
}

export interface Shadow {
  compared: number;
  differing: number;
  dropped: number;
  verdicts: { request: string; serving: Verdict; shadow: Verdict }[];
  tally: { create: number; update: number; delete: number };
  writes: PlannedWrite[];
  problem: Problem | null;
  commands: Command[];
}

export interface Verdict {
  verdict: string;
  reason: string;
}

export interface PlannedWrite {
  change: "create" | "update" | "replace" | "delete";
  object: ObjectRef;
  unit: string;
  note?: string | null;
  fields: FieldChange[];
}

export interface FieldChange {
  path: string;
  before: string | null;
  after: string | null;
}

export interface Held {
  id: string | null;
  deletions: number;
  undecided: number;
  owned: number;
  objects: ObjectRef[];
  problem: Problem | null;
  commands: Command[];
}

export interface Backtest {
  running: boolean;
  finishedAt: string | null;
  result: OrProblem<BacktestResult> | null;
  commands: Command[];
}

export interface BacktestResult {
  judged: number;
  changed: number;
  readsFrom: string;
  unjudged: { reason: string; count: number }[];
  groups: BacktestGroup[];
  moreGroups: number;
  notes: Problem[];
}

export interface BacktestGroup {
  policy: string;
  namespace: string;
  user: string;
  before: string;
  after: string;
  count: number;
  examples: {
    request: string;
    dryRun: boolean;
    time: string | null;
    before: string;
    after: string;
    fields: FieldChange[];
  }[];
}

export interface History {
  revisions: Revision[];
}

export interface Revision {
  revision: string;
  version: string | null;
  digest: string | null;
  configHash: string | null;
  mode: string | null;
  from: string | null;
  until: string | null;
  serving: boolean;
  note: string | null;
  commands: Command[];
}

export interface Why {
  object: ObjectRef;
  whose: string | null;
  units: Unit[];
  decisions: Decision[];
  commands: Command[];
  notes: Problem[];
}

export interface Unit {
  relation: "owns" | "works-for" | "acts-on";
  plugin: string;
  version: string | null;
  digest: string | null;
  unit: string[];
  outcome: string;
  failed: boolean;
  lingers: string | null;
  lastRun: { time: string; cause: string } | null;
  lastWrite: { time: string; cause: string } | null;
  reads: Read[];
  moreReads: number;
  writes: Write[];
  moreWrites: number;
}

export interface Read {
  text: string;
  object: ObjectRef | null;
  absent: boolean;
  isSubject: boolean;
}

export interface Write {
  verb: string;
  object: ObjectRef;
  result: string;
  message: string;
  failed: boolean;
  isSubject: boolean;
}

export interface Suggestions {
  suggestions: { plugin: string; object: ObjectRef }[];
}
