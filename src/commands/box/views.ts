import { Exit } from '../../base/failure.ts';
import { signalExitCode } from '../../base/signals.ts';
import type { Entry } from '../../boxes/find.ts';
import { isOver } from '../../boxes/store/boxes.ts';
import { outputRange } from '../../boxes/store/output.ts';
import { cancelRequestedAt, isLive, type Run, runFolder } from '../../boxes/store/runs.ts';
import { TIMED_OUT } from '../../sandbox/command.ts';

/* The JSON that scripts rely on. A key is always there, and null when it has no value. */

function setupStatus({ state, startedAt }: Entry): string {
  if (startedAt || state === 'running') return 'done';
  if (state === 'queued' || state === 'cancelled') return 'pending';
  return state === 'starting' ? 'running' : 'failed';
}

export function updatedAt(box: Entry): string {
  return box.endedAt ?? box.startedAt ?? box.admittedAt ?? box.createdAt;
}

export function boxView(box: Entry) {
  const failure = box.ending?.failure;
  return {
    box_id: box.id,
    label: box.label,
    kind: box.isTask ? 'task' : box.isApp ? 'app' : 'box',
    state: box.state,
    setup_status: setupStatus(box),
    queue_reason: box.state === 'queued' ? 'global_active_limit' : null,
    stop_reason: box.ending?.reason ?? null,
    failure_reason: failure ? `${failure.what} ${failure.fix}` : null,
    warnings: [...(box.notices ?? []), ...(box.warnings ?? [])],
    ports: isOver(box) ? [] : (box.ports ?? []),
    backend: box.backend ?? null,
    sandbox: box.sandbox,
    directory: box.directory || null,
    branch: box.branch ?? null,
    plan_id: box.planId ?? null,
    pid: isOver(box) ? null : box.owner.pid,
    log: box.logFile ?? null,
    created_at: box.createdAt,
    admitted_at: box.admittedAt ?? null,
    updated_at: updatedAt(box),
    expires_at: box.expiresAt ?? null,
    stopped_at: box.endedAt ?? null,
  };
}

export function runView(stateDir: string, run: Run) {
  const { base, end } = outputRange(runFolder(stateDir, run));
  const { startedAt, timeoutMs, endedAt = null } = run;
  return {
    id: run.id,
    box_id: run.boxId,
    command: run.command,
    state: run.state,
    exit_status: run.exitStatus ?? null,
    timed_out: run.state === 'timed_out',
    failure_reason: run.reason ?? null,
    output_base_offset: base,
    output_offset: end,
    pid: isLive(run) ? run.owner.pid : null,
    admitted_at: run.admittedAt,
    started_at: startedAt ?? null,
    deadline_at: startedAt && timeoutMs ? new Date(Date.parse(startedAt) + timeoutMs).toISOString() : null,
    finished_at: endedAt,
    cancellation_requested_at: cancelRequestedAt(stateDir, run) ?? null,
    cancellation_effective_at: run.state === 'cancelled' ? endedAt : null,
  };
}

/** What a command that waited for this run exits with. */
export function exitCodeOf({ state, exitStatus }: Run): number {
  if (state === 'cancelled') return signalExitCode('SIGTERM');
  return state === 'timed_out' ? TIMED_OUT : (exitStatus ?? Exit.sandbox);
}
