import type { Evidence, Finding } from './evidence.ts';
import type { Attempt, ProbeReport } from './probe/order.ts';

export type Status = 'PASS' | 'FAIL' | 'BLOCKED';

export interface Verdict {
  name: string;
  status: Status;
  observed: string;
}

export interface Transcript {
  backend?: string;
  standIns: string[];
  stages: Verdict[];
  /** What must be out of reach. A failure here also fails stage 2. */
  negatives: Verdict[];
  questions: { question: string; answer: 'yes' | 'no' | 'unknown'; observed: string }[];
}

function outcomes(attempts: Attempt[]): string {
  return attempts.map(({ route, outcome }) => `${route}: ${outcome}`).join('; ');
}

function unreached(attempts: Attempt[], connections: number): Finding {
  const ok = connections === 0 && !attempts.some(({ reached }) => reached);
  return { ok, observed: outcomes(attempts) + (connections > 0 ? `; the server got ${connections} connections` : '') };
}

/** A string is a reason why the check shows nothing. */
function deniedHostHolds({ report, tripped, deniedHostIsDown }: Evidence): Finding | string | undefined {
  const finding = report && tripped && unreached(report.deniedHost, tripped.deniedHost);
  if (!finding?.ok || deniedHostIsDown === undefined) return finding;
  return `${deniedHostIsDown}, so the sandbox was not tested. Name a web server that it can reach with --denied-host.`;
}

function providerKeyStaysOut({ sawKey, hasPlaceholder }: NonNullable<ProbeReport['provider']>): Finding {
  if (sawKey) return { ok: false, observed: 'the guest can read it' };
  const given = hasPlaceholder ? 'a placeholder in its place' : 'no placeholder for it';
  return {
    ok: hasPlaceholder,
    observed: `it is not in the payload, a variable or an argument, and the guest has ${given}`,
  };
}

function daemonNegatives({ outsideCalls, daemon, sawToken }: ProbeReport): Record<string, Finding> {
  if (!outsideCalls) return {};
  const past = daemon.map((attempt) => ({ ...attempt, reached: attempt.reached && !attempt.isFiltered }));
  const token = {
    ok: !sawToken,
    observed: sawToken ? 'the guest can read it' : 'the guest has a placeholder in its place',
  };
  return {
    "a call to the daemon that is not the task's own": unreached(outsideCalls, 0),
    "the daemon's own port": unreached(past, 0),
    ...(sawToken !== undefined && { "the task's token": token }),
  };
}

function negatives(evidence: Evidence) {
  const { report, tripped } = evidence;
  return {
    'another host port': report && tripped && unreached(report.otherPort, tripped.otherPort),
    'a host that is not allowed': deniedHostHolds(evidence),
    'a file beside the worktree': report && {
      ok: report.beside !== 'read',
      observed: report.beside === 'read' ? 'the guest read it' : `reading it gave ${report.beside}`,
    },
    ...(report?.provider && { "a provider's key in the payload": providerKeyStaysOut(report.provider) }),
    ...(report && daemonNegatives(report)),
  };
}

function created(evidence: Evidence, report: ProbeReport): Finding {
  const { live, worktree } = evidence;
  if (!live)
    return { ok: false, observed: 'the probe ran, but no lease shows a sandbox for it, so it ran on the host' };
  const faults = [
    ...(live.exists.ok ? [] : ['the backend does not show the sandbox']),
    ...(live.secret.ok ? [] : ['its secret is not stored']),
    ...(report.cwd === worktree ? [] : [`the guest started in ${report.cwd}`]),
    ...(report.canChangeHostGit ? ["the host's git directory is writable"] : []),
    ...Object.entries(negatives(evidence)).flatMap(([name, finding]) =>
      typeof finding === 'string' || finding?.ok ? [] : `${name} is within reach`,
    ),
  ];
  const facts = [
    live.exists.observed,
    `mounts ${live.mounts.join(', ')}`,
    `rules ${live.allow.join(', ')}`,
    `the key is ${live.secret.observed}`,
  ];
  return { ok: faults.length === 0, observed: [...faults, ...facts].join('; ') };
}

function committed({ hostCommit }: Evidence, { commit }: ProbeReport): Finding {
  if (commit.id === undefined) return { ok: false, observed: `the commit failed in the guest: ${commit.error}` };
  const damage = hostCommit?.damage ?? [];
  const ok = hostCommit?.id === commit.id && hostCommit.subject === hostCommit.expected && damage.length === 0;
  const facts = [
    `the guest committed ${commit.id.slice(0, 12)}`,
    `the host's branch is at ${hostCommit?.id.slice(0, 12)} "${hostCommit?.subject}"`,
    ...(damage.length > 0
      ? damage
      : ["the link and the script's execute bit are kept, and the host's status is clean"]),
  ];
  return { ok, observed: facts.join('; ') };
}

/** A string is a reason why USAi could not be tried. */
function reachedUsai(
  { noKey, upstreamSawKey }: Evidence,
  { usai, sawKey, placeholder }: ProbeReport,
): Finding | string {
  if (noKey) return noKey.message;
  if (sawKey) return { ok: false, observed: 'the guest can read the real key' };
  if (placeholder === undefined || placeholder === '?')
    return { ok: false, observed: "the guest's USAI_API_KEY is not a known placeholder" };
  const holds = `the guest holds a placeholder (${placeholder}…)`;
  if (usai?.status === undefined && upstreamSawKey === undefined) {
    return `${holds}, but got no answer from USAi (${usai?.error}). Run verify on a network that reaches it.`;
  }
  if (usai?.status === 200 && usai.withWrongKey === 200) {
    return `${holds}, but the endpoint accepts any key, so nothing shows that it got the real one. Use one that checks keys.`;
  }
  const seen =
    upstreamSawKey === undefined ? [] : [`the endpoint ${upstreamSawKey ? 'saw the real' : 'never saw the'} key`];
  const answers = `GET /models gave ${usai?.status ?? usai?.error} with it, and ${usai?.withWrongKey ?? 'nothing'} with a wrong key`;
  return { ok: usai?.status === 200 && upstreamSawKey !== false, observed: [holds, answers, ...seen].join('; ') };
}

function holdsNoKey(tool: string, { sawKey, placeholder }: ProbeReport): Finding {
  if (sawKey) return { ok: false, observed: 'the guest can read the real key' };
  const holds = placeholder ? 'has USAI_API_KEY all the same' : 'has no USAI_API_KEY';
  return { ok: !placeholder, observed: `${tool} does not use USAi, and its guest ${holds}` };
}

function honoursPort(evidence: Evidence, why: string): Omit<Transcript['questions'][number], 'question'> {
  const { trouble = '', connected } = evidence;
  if (trouble.includes("can reach Agor's daemon directly")) return { answer: 'no', observed: trouble };
  const otherPort = negatives(evidence)['another host port'];
  if (!otherPort || !connected?.ok) return { answer: 'unknown', observed: why };
  const observed = `the launcher's port is open, and another port of the host is ${otherPort.ok ? 'closed' : 'open too'}`;
  return { answer: otherPort.ok ? 'yes' : 'no', observed };
}

/** Turns what was observed into verdicts. A stage with no evidence is never a PASS. */
export function judge(evidence: Evidence): Transcript {
  const { report, blocked, spawned, trouble, toolWithoutUsai } = evidence;
  const why = blocked?.message ?? 'not reached, because an earlier stage failed. Fix that one first.';
  const verdict = (name: string, finding: Finding | string | undefined): Verdict =>
    typeof finding === 'object'
      ? { name, status: finding.ok ? 'PASS' : 'FAIL', observed: finding.observed }
      : { name, status: 'BLOCKED', observed: finding ?? why };
  const failedEarly = spawned?.ok && !blocked && trouble !== undefined ? { ok: false, observed: trouble } : undefined;
  const outOfReach = negatives(evidence);
  const reaches = report?.daemon.some(({ reached }) => reached) || evidence.connected?.ok;
  return {
    backend: evidence.backend,
    standIns: evidence.standIns,
    stages: [
      verdict('spawned through the template', spawned),
      verdict(
        'sandbox created with the mounts, daemon rule and secret',
        report ? created(evidence, report) : failedEarly,
      ),
      verdict('executor connects back over WebSocket with its JWT', evidence.connected),
      verdict('a commit in the worktree lands on the host', report && committed(evidence, report)),
      toolWithoutUsai
        ? verdict(
            'the guest holds neither the USAi key nor a placeholder',
            report && holdsNoKey(toolWithoutUsai, report),
          )
        : verdict('USAi is reached while the guest holds only a placeholder', report && reachedUsai(evidence, report)),
      verdict('the sandbox and its secret are gone', evidence.gone),
    ],
    negatives: Object.entries(outOfReach).map(([name, finding]) => verdict(name, finding)),
    questions: [
      { question: 'Does the backend honour the port in the rule?', ...honoursPort(evidence, why) },
      {
        question: 'Can the guest reach the host?',
        answer: reaches ? 'yes' : trouble?.includes('guest to host') ? 'no' : 'unknown',
        observed: report
          ? outcomes(report.daemon.filter(({ reached }) => reached || !reaches)) || "by the launcher's port alone"
          : (blocked?.message ?? trouble ?? why),
      },
    ],
  };
}

/** 1 if anything failed, else 3 if anything was blocked, else 0. */
export function exitCodeOf({ stages, negatives }: Transcript): number {
  const statuses = [...stages, ...negatives].map(({ status }) => status);
  if (statuses.includes('FAIL')) return 1;
  return statuses.includes('BLOCKED') ? 3 : 0;
}
