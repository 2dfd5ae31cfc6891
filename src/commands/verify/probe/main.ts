import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { io } from 'socket.io-client';
import { errorText } from '../../../base/failure.ts';
import { runChecks } from './checks.ts';
import { PROBE_FILES } from './order.ts';

/* Runs inside the sandbox. In both modes it waits until the host has looked at the live sandbox. */

/** Stands in for Agor's executor: the order is the prompt, and the report goes back over the socket. */
async function asExecutor(): Promise<void> {
  const payload = (await json(process.stdin)) as {
    daemonUrl: string;
    sessionToken: string;
    env?: Record<string, string>;
    params: { prompt: string; sessionId: string };
  };
  const socket = io(payload.daemonUrl, {
    transports: ['websocket'],
    auth: { token: payload.sessionToken },
    reconnection: false,
  });
  await new Promise<void>((resolve, reject) => socket.on('connect', resolve).on('connect_error', reject));
  // Resolves to the call's error, if it has one.
  const call = (...event: [string, ...unknown[]]) =>
    new Promise<{ message: string } | null>((resolve) =>
      socket.timeout(120_000).emit(...event, {}, (late: Error | null, error: Error | null) => resolve(late ?? error)),
    );
  const given = { ...payload.env, sessionToken: payload.sessionToken };
  const report = await runChecks(JSON.parse(payload.params.prompt), given);
  const refusal = await call('get', 'sessions', randomUUID());
  const outcome = refusal ? 'refused' : 'answered';
  report.outsideCalls?.push({ route: 'get another session, on the socket', reached: !refusal, outcome });
  const failure = await call('create', 'messages', { session_id: payload.params.sessionId, content: report });
  if (failure) throw new Error(failure.message);
  socket.close();
}

/** Run by a real agent, as a shell command in the worktree. */
async function asCommand(): Promise<void> {
  const report = await runChecks(JSON.parse(readFileSync(PROBE_FILES.order, 'utf8')));
  writeFileSync(`${PROBE_FILES.report}.new`, JSON.stringify(report));
  renameSync(`${PROBE_FILES.report}.new`, PROBE_FILES.report);
  for (const deadline = Date.now() + 60_000; !existsSync(PROBE_FILES.seen) && Date.now() < deadline; ) await sleep(100);
  console.log('The probe has finished.');
}

(process.argv.includes('--stdin') ? asExecutor() : asCommand()).then(
  () => process.exit(0),
  (error) => {
    console.error(`probe: ${errorText(error)}`);
    process.exit(1);
  },
);
