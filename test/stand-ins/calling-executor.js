// An executor that runs `params.program`, a function's text, with the ways to call its daemon. It prints the result.
import { once } from 'node:events';
import { json } from 'node:stream/consumers';
import { io } from 'socket.io-client';

async function main(payload) {
  const { daemonUrl, sessionToken, params, executorMode } = payload;
  Object.assign(process.env, payload.env);
  const events = [];
  const socket = io(daemonUrl, {
    transports: ['websocket'],
    reconnectionDelay: 50,
    auth: executorMode ? { token: sessionToken } : undefined,
  });
  await once(
    socket.onAny((...event) => events.push(event)),
    'connect',
  );

  /** Resolves to the result, or to the error's name. */
  const call = (...event) =>
    new Promise((resolve) => socket.emit(...event, (error, result) => resolve(error?.name ?? result)));
  const logIn = () => call('create', 'authentication', { strategy: 'jwt', accessToken: sessionToken }, {});
  const login = executorMode ? undefined : await logIn();
  const session = await call('get', 'sessions', params.sessionId, {});

  async function rest(method, url, body, token) {
    const headers = { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) };
    const reply = await fetch(new URL(url, daemonUrl), { method, headers, body: body && JSON.stringify(body) });
    return { status: reply.status, text: await reply.text() };
  }

  /** Resolves to the tool's result, or to the text of a refusal. */
  async function tool(name, args) {
    const message = { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, arguments: args } };
    const { text } = await rest('POST', '/mcp', message, session.mcp_token);
    const { content, isError } = JSON.parse(text.replace(/^.*?data: /s, '')).result;
    return isError ? content[0].text : JSON.parse(content[0].text);
  }

  const program = new Function('require', `return ${params.program}`)(require);
  const result = await program(
    { payload, socket, events, call, logIn, login, session, rest, tool, once },
    params.given,
  );
  process.stdout.write(JSON.stringify(result ?? null), () => process.exit(0));
}

json(process.stdin).then(main);
