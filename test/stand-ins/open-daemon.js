// Agor's daemon as a task finds it: it answers every call, and sends every event to every socket.
import { Server } from 'socket.io';

const CONVERSATION = '0b6f3c1e-5a7d-4e2b-9c80-1f2e3d4c5b6a';
const mine = { created_by: 'user-1', agentic_tool: 'codex' };

/** `own` is the task's session. `sibling` is its user's in the same branch, and `distant` in another. */
function rowsOf() {
  return {
    '/sessions/own': { session_id: 'own', ...mine, branch_id: 'here', genealogy: { forked_from_session_id: 'parent' } },
    '/sessions/parent': { session_id: 'parent', ...mine, branch_id: 'here', sdk_session_id: CONVERSATION },
    '/sessions/sibling': { session_id: 'sibling', ...mine, branch_id: 'here' },
    '/sessions/distant': { session_id: 'distant', ...mine, branch_id: 'there' },
    '/sessions/child': { session_id: 'child', ...mine, branch_id: 'made' },
    '/sessions/others': { session_id: 'others', created_by: 'user-2', branch_id: 'here' },
    '/tasks/task': { task_id: 'task', session_id: 'own' },
    '/tasks/others': { task_id: 'others', session_id: 'others' },
    '/branches/here': { branch_id: 'here', repo_id: 'repo', created_by: 'user-2' },
    '/branches/there': { branch_id: 'there', created_by: 'user-1' },
    '/branches/made': { branch_id: 'made', created_by: 'user-1' },
    '/schedules/mine': { schedule_id: 'mine', created_by: 'user-1' },
    '/schedules/others': { schedule_id: 'others', created_by: 'user-2' },
    '/messages/earlier': { message_id: 'earlier', session_id: 'own' },
    '/messages/others': { message_id: 'others', session_id: 'others' },
    '/users/user-1': { user_id: 'user-1', name: 'One', password: 'real-hash' },
    '/users': { data: [{ password: 'real-hash' }] },
  };
}

function addMcp({ routes, rows }, daemon) {
  const list = (service) => Object.keys(rows).flatMap((path) => (path.startsWith(`/${service}/`) ? rows[path] : []));
  const results = {
    agor_sessions_list: () => ({ total: 99, data: list('sessions').reverse() }),
    agor_schedules_list: () => list('schedules'),
    agor_branches_create: () => ({ branch_id: 'made' }),
    agor_branches_get: () => ({ sessions: [{ session_id: 'others', last_message: 'real-words' }] }),
    agor_sessions_get: () => ({ mcp_token: 'real-mcp-token-of-another' }),
  };
  routes['POST /mcp'] = ({ headers, body }, response) => {
    if (!headers.authorization?.startsWith('Bearer real-mcp-token')) return response.writeHead(401).end();
    const { id, params } = JSON.parse(body);
    const isWrapped = params.name === 'agor_execute_tool';
    const [name, args] = isWrapped
      ? [params.arguments.tool_name, params.arguments.arguments]
      : [params.name, params.arguments];
    daemon.toolCalls.push([name, args]);
    const content = [{ type: 'text', text: JSON.stringify(results[name]?.() ?? 'done') }];
    const message = JSON.stringify({ jsonrpc: '2.0', id, result: { content } });
    return response.writeHead(200, { 'content-type': 'text/event-stream' }).end(`event: message\ndata: ${message}\n\n`);
  };
}

/** Adds the socket and the MCP server to a daemon of daemon.js. `replies` has answers by "METHOD SERVICE". */
export function openDaemon(t, rest, token) {
  const { server, rows } = rest;
  Object.assign(rows, rowsOf());
  const sockets = new Server(server);
  const replies = {
    'create authentication': () => ({
      accessToken: token,
      authentication: { accessToken: token },
      refreshToken: 'real-refresh',
    }),
    'get sessions': (id) => ({ ...rows[`/sessions/${id}`], mcp_token: `real-mcp-token-of-${id}` }),
    'create config/resolve-api-key': () => ({ apiKey: 'real-key-of-the-user', source: 'user', useNativeAuth: false }),
    'create messages': (message) => message,
  };
  const daemon = { sockets, replies, calls: [], toolCalls: [], handshakes: [] };
  sockets.on('connection', (socket) => {
    daemon.handshakes.push(socket.handshake.auth);
    socket.onAny(async (method, service, ...args) => {
      const done = args.pop();
      daemon.calls.push([method, service, ...args]);
      done(null, (await replies[`${method} ${service}`]?.(...args)) ?? rows[`/${service}/${args[0]}`] ?? 'done');
    });
  });
  addMcp(rest, daemon);
  t.teardown(() => sockets.close());
  return daemon;
}
