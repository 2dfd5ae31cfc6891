// Stands in for old Agor's executor on an OpenCode prompt. It logs in to the daemon's socket, dials the OpenCode
// server that it is told of, and starts none. Tests bundle it into one file.
import { execSync } from 'node:child_process';
import { json } from 'node:stream/consumers';
import { io } from 'socket.io-client';

const payload = await json(process.stdin);
const { command, params } = payload;
if (command !== 'prompt') {
  console.log(
    `AGOR_EXECUTOR_RESULT ${JSON.stringify({ success: true, data: execSync(params.script, { encoding: 'utf8' }) })}`,
  );
  process.exit(0);
}

Object.assign(process.env, payload.env);
const daemon = io(payload.daemonUrl, { transports: ['websocket'], auth: { token: payload.sessionToken } });
const call = (...event) => new Promise((resolve) => daemon.emit(...event, {}, (_, result) => resolve(result)));
const finish = (task) => call('patch', 'tasks', params.taskId, task).then(() => process.exit(0));
process.on('SIGTERM', () => finish({ status: 'stopped' }));

const server = process.env.OPENCODE_SERVER_URL ?? payload.resolvedConfig.opencode.serverUrl;
async function ask(path, body) {
  const options = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
  return (await fetch(`${server}${path}?directory=${encodeURIComponent(params.cwd)}`, options)).json();
}

const session = await call('get', 'sessions', params.sessionId);
// The real executor grants each permission as it is asked for.
const permission = [{ permission: '*', pattern: '*', action: 'allow' }];
const id = session.sdk_session_id ?? (await ask('/session', { title: 'A test', permission })).id;
await call('patch', 'sessions', params.sessionId, { sdk_session_id: id });
const { parts } = await ask(`/session/${id}/message`, { parts: [{ type: 'text', text: params.prompt }] });
// The real executor also waits for ever on a conversation that OpenCode does not know.
if (parts) await finish({ status: 'completed', text: parts.map((part) => part.text ?? '').join('') });
