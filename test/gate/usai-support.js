import { mkdtempSync, rmSync } from 'node:fs';
import { Agent, createServer } from 'node:http';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { listen } from '../stand-ins/daemon.js';
import { strictChat } from '../stand-ins/strict-chat.js';
import { importSource } from '../support/source.js';
import { KEY } from '../support/world.js';

const { translate } = await importSource('agents/usai/translate.ts');

export const MODELS = [
  'text-embedding-005',
  'llama_4_maverick',
  'claude_4_5_haiku',
  'claude_4_5_sonnet',
  'claude_4_8_opus',
  'gpt_5_5_default_v2',
  'gpt-5.6-terra',
  'gpt-5.6-sol',
];
export const hello = { model: 'claude-opus-4-8', max_tokens: 9, messages: [{ role: 'user', content: 'Hello' }] };

/** The translator in this process, between two listeners of the test's own. `script` is as for `strictChat`. */
export async function startTranslator(t, script, options = {}) {
  const seen = [];
  const chat = strictChat(script);
  const usai = createServer(async (request, response) => {
    if (request.url.endsWith('/models')) {
      response.end(JSON.stringify({ data: MODELS.map((id) => ({ id })) }));
      return;
    }
    const body = await json(request);
    seen.push(body);
    chat.answer(body, response);
  });
  const usaiPort = await listen(t, usai);
  const agent = new Agent({ keepAlive: true });
  agent.createConnection = () => connect(usaiPort, '127.0.0.1');
  const stateDir = mkdtempSync(join(tmpdir(), 'agor-test-'));
  t.teardown(() => rmSync(stateDir, { recursive: true }));
  const told = { advice: [], log: [], events: [] };
  const gate = {
    advise: (text) => told.advice.push(text),
    sayOnce: (text) => told.log.push(text),
    report: (event) => told.events.push(event),
  };
  const key = { name: 'USAI_API_KEY', value: KEY };
  const upstream = { url: `http://127.0.0.1:${usaiPort}/api/v1`, key, gate, agent, stateDir, ...options };
  const server = createServer((request, response) => translate(upstream, request, response));
  const port = await listen(t, server);

  async function post(path, body) {
    const text = Buffer.isBuffer(body) ? body : JSON.stringify(body);
    const reply = await fetch(`http://127.0.0.1:${port}/v1${path}`, { method: 'POST', body: text });
    return { status: reply.status, body: body.stream ? await reply.text() : await reply.json() };
  }
  return {
    ...told,
    usai,
    server,
    port,
    seen,
    post,
    messages: (fields) => post('/messages', { ...hello, ...fields }),
    responses: (fields) => post('/responses', { model: 'gpt-5.5', input: 'Hello', ...fields }),
  };
}
