// The parts of `proto/` that the dashboard reads. The bridge sends every field that has no presence, defaults too.

interface User {
  login: string;
  name: string;
  role: "admin" | "operator" | "viewer";
  projects: string[];
}

interface Task {
  id: string;
  project: string;
  title: string;
  body: string;
  state: string;
  reason?: { code: string; summary: string; advice: string };
  allowedDirectives: string[];
  bulkDirectives: string[];
  missingAttachments: string[];
  currentPhase: string;
  phases: { name: string; state: string }[];
  round: number;
  branch: string;
  prNumber: number;
  prUrl: string;
  worker: string;
  costUsd?: number;
  jobsWithoutCost: number;
  priority: number;
  author: string;
  base: string;
  change?: Change;
  verification: string;
  refusedHosts: string[];
  needsPerson: boolean;
  cannotStart: boolean;
  replyEffect: string;
  logTimezone: string;
  evidence?: { findings: string[]; concerns: string[] };
  approvalDigest: string;
  decisionDigest: string;
  openQuestions: string[];
  artefacts: string[];
  pendingReplies: number;
  createTime: string;
  updateTime: string;
  endTime?: string;
  lastEvent: number;
  issueNumber: number;
  issueKey: string;
  issueUrl: string;
  mergeQueuePlace: number;
  ci: string;
  after: string[];
  afterIssues: number[];
  waitsFor: string[];
  buildsOn: string[];
  campaign: string;
  race?: Race;
  raceTaskId: string;
}

interface Race {
  candidates: Candidate[];
  winner: number;
  reasons: string[];
}

interface Candidate {
  number: number;
  taskId: string;
  agent: string;
  state: string;
  phase: string;
  failure: string;
  costUsd?: number;
  change?: Change;
  evidence?: Task["evidence"];
  passesTestsOf: number[];
  failsTestsOf: number[];
  hasWork: boolean;
}

interface Campaign {
  name: string;
  title: string;
  author: string;
  createTime: string;
  taskCount: number;
  states: { state: string; count: number }[];
  costUsd?: number;
  jobsWithoutCost: number;
  newTaskCount: number;
}

interface Schedule {
  author: string;
  paused?: boolean;
  name: string;
  cron: string;
  description: string;
  skipping: boolean;
  concurrent: boolean;
  timezone: string;
  task: { project: string; title: string };
  nextTime?: string;
  lastTaskId: string;
}

interface Change {
  commit: string;
  filesChanged: number;
  insertions: number;
  deletions: number;
  unplannedFiles: string[];
  editedTests: string[];
  ignoredFiles: string[];
  protectedFiles: string[];
  revisionStart: string;
}

interface TaskEvent {
  sequence: number;
  kind: string;
  message: string;
  author: string;
  job: number;
  time: string;
}

interface Job {
  number: number;
  round: number;
  phase: string;
  worker: string;
  agent: string;
  outcome: string;
  message: string;
  usage?: { costUsd?: number };
  startTime: string;
  endTime?: string;
  logBytes: string;
}

interface FleetWorker {
  name: string;
  state: string;
  slots: number;
  jobCount: number;
  labels: Record<string, string>;
  benches: { agent: string; reason: string; limited: boolean; endTime?: string }[];
  version: string;
  sandboxed: boolean;
  sandbox: string;
  headroom: { agent: string; quota: string; percentLeft: number }[];
  freeDiskBytes: string;
  seenTime?: string;
}

interface Project {
  name: string;
  repo: string;
  paused: boolean;
  settings: string;
  digest: string;
  followsSettings: boolean;
  unchecked: boolean;
  hasForge: boolean;
}

interface Finding {
  subject: string;
  level: string;
  message: string;
}

interface Token {
  name: string;
  role: string;
  secret: string;
  projects: string[];
  createTime: string;
  revokeTime?: string;
  expireTime?: string;
}

interface AuditEntry {
  id: string;
  token: string;
  method: string;
  subject: string;
  outcome: string;
  address: string;
  time: string;
}

interface UsageRow {
  group: string;
  jobsWithoutCost: number;
  usage?: { costUsd?: number };
}

interface Stats {
  phases: { phase: string; jobCount: number; medianSeconds: number; p90Seconds: number }[];
  days: { day: string; completed: number; cancelled: number; pulls: number; merged: number }[];
  blocks: { code: string; count: number }[];
}

type Paged<T> = T & { nextPageToken: string };

/** What each method answers. */
interface Answers {
  "CampaignService/CreateCampaign": Campaign;
  "CampaignService/GetCampaign": Campaign;
  "CampaignService/ListCampaigns": Paged<{ campaigns: Campaign[] }>;
  "ProjectService/CheckProject": { findings: Finding[] };
  "ProjectService/CreateProject": Project;
  "ProjectService/DeleteProject": Project;
  "ProjectService/FollowProjectSettings": Project;
  "ProjectService/GetProject": Project;
  "ProjectService/UpdateProject": Project;
  "ProjectService/ValidateProjectSettings": { error?: { message: string; line: number }; unchecked: boolean };
  "ProjectService/ListProjects": Paged<{ projects: Project[] }>;
  "ProjectService/PauseProject": Project;
  "ProjectService/ResumeProject": Project;
  "ScheduleService/CreateSchedule": Schedule;
  "ScheduleService/DeleteSchedule": Schedule;
  "ScheduleService/GetCronTimes": { description: string; nextTimes: string[] };
  "ScheduleService/GetSchedule": Schedule;
  "ScheduleService/ResumeSchedule": Schedule;
  "ScheduleService/ListSchedules": Paged<{ schedules: Schedule[] }>;
  "TaskService/CreateTask": Task;
  "TaskService/DirectTasks": Paged<{ tasks: Task[] }>;
  "TaskService/GetArtefact": { content: string };
  "TaskService/GetStats": Stats;
  "TaskService/GetTask": Task;
  "TaskService/GetUsage": { rows: UsageRow[] };
  "TaskService/ListEvents": Paged<{ events: TaskEvent[] }>;
  "TaskService/ListJobs": Paged<{ jobs: Job[] }>;
  "TaskService/ListTasks": Paged<{ tasks: Task[] }>;
  "TokenService/CreateToken": Token;
  "TokenService/ListAuditEntries": Paged<{ entries: AuditEntry[] }>;
  "TokenService/ListTokens": Paged<{ tokens: Token[] }>;
  "TokenService/RevokeToken": Token;
  "WorkerService/DrainWorker": FleetWorker;
  "WorkerService/ListWorkers": Paged<{ workers: FleetWorker[] }>;
  [directive: `TaskService/${string}Task`]: Task;
}

/** An element that a text in Markdown opens, with the line that it begins on. */
interface Opening {
  tag: string;
  line?: number;
  href?: string;
  isPicture?: boolean;
  level?: number;
  start?: number;
  align?: string;
}

/** Text, the opening of an element, or null for its end. */
type Step = string | Opening | null;

/** A part of a line of code: its text, its syntax class, and whether it is among the changed words. */
type Piece = [text: string, syntax: string, isChanged: boolean];

/** What each route below `/render` answers. */
interface Renderings {
  markdown: Step[][];
  spans: Step[][];
  diff: Piece[][];
}

/** What each stream carries. */
interface Streams {
  "TaskService/StreamLog": { text: string; next: { job: number; offset: string } };
  "TaskService/StreamTasks": { task?: Task };
}

/** A remark in an artefact. Planners write both kinds. */
type Remark = string | Record<string, unknown>;

interface PlanStep {
  id: string;
  summary?: string | null;
  acceptance: string[];
  depends_on?: string[] | null;
}

/** Each artefact that is JSON, as the server has validated it. */
interface Artefacts {
  "plan/prd.json": { problem: string; acceptance?: string[] | null };
  "plan/context.json": {
    steps: PlanStep[];
    files?: { path: string; action?: string; reason?: string }[] | null;
    risks?: (string | { risk: string; mitigation?: string })[] | null;
    assumptions?: Remark[] | null;
  };
  [ofPhase: `review/${string}`]: Checks | Review;
}

interface Checks {
  commit: string;
  checks: {
    command: string;
    status: string;
    seconds: number;
    output: string;
    fails_on_base?: boolean | null;
    timed_out?: boolean;
  }[];
}

interface Review {
  verdict: string;
  criteria?: { criterion: string; met: boolean; evidence: string }[] | null;
  findings?: Remark[] | null;
}
