import { KeyObject, webcrypto } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { listen } from './daemon.js';

function wordsOf({ content }) {
  return typeof content === 'string' ? content : (content ?? []).map((part) => part.text ?? '').join('');
}

/** `RUN: COMMAND` makes it call the bash tool and then quote the output. `RECALL` makes it repeat the earlier prompts. */
function scriptedAnswer({ messages, tools }) {
  const last = messages.at(-1);
  const prompts = messages.filter(({ role }) => role === 'user').map(wordsOf);
  const command = tools && /RUN: (.*)/.exec(prompts.at(-1))?.[1];
  if (last.role === 'tool') return { content: `OUTPUT ${wordsOf(last)}` };
  if (!command)
    return { content: prompts.at(-1).includes('RECALL') ? `EARLIER ${prompts.slice(0, -1).join(' | ')}` : 'OK' };
  const call = { name: 'bash', arguments: JSON.stringify({ command, description: 'Runs the command' }) };
  return { tool_calls: [{ index: 0, id: `call_${messages.length}`, type: 'function', function: call }] };
}

function stream(response, delta) {
  const finish = delta.tool_calls ? 'tool_calls' : 'stop';
  const chunks = [{ delta: { role: 'assistant', ...delta } }, { delta: {}, finish_reason: finish }];
  const events = chunks.map((choice) => JSON.stringify({ id: 'scripted', choices: [{ index: 0, ...choice }] }));
  response
    .writeHead(200, { 'content-type': 'text/event-stream' })
    .end([...events, '[DONE]'].map((data) => `data: ${data}\n\n`).join(''));
}

/** A certificate for the test's own servers, which the world's commands trust. */
export async function makeTls(world) {
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const x509 = await import('@peculiar/x509');
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
  const names = [
    { type: 'dns', value: 'localhost' },
    { type: 'dns', value: 'usai.example.test' },
    { type: 'ip', value: '127.0.0.2' },
  ];
  const signed = await x509.X509CertificateGenerator.createSelfSigned({
    name: 'CN=localhost',
    keys,
    signingAlgorithm: algorithm,
    notBefore: new Date(Date.now() - 60_000),
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.SubjectAlternativeNameExtension(names),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
      await x509.AuthorityKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  const cert = Buffer.from(`${signed.toString('pem')}\n`);
  const key = Buffer.from(KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }));
  world.env.NODE_EXTRA_CA_CERTS = join(world.root, 'usai.crt');
  writeFileSync(world.env.NODE_EXTRA_CA_CERTS, cert);
  writeFileSync(join(world.root, 'usai.key'), key);
  return { cert, key };
}

/** An OpenAI-style endpoint with TLS on loopback, which accepts only `key`. Any other path echoes the request. */
export async function startUsai(t, world, key, answer = (body, response) => stream(response, scriptedAnswer(body))) {
  const tls = await makeTls(world);
  const [requests, models] = [[], ['scripted']];
  const server = createServer(tls, async (request, response) => {
    const { authorization, ...headers } = request.headers;
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    requests.push({ path: request.url, authorization, body });
    if (authorization !== `Bearer ${key}`) response.writeHead(401).end('{}');
    else if (request.url.endsWith('/models')) response.end(JSON.stringify({ data: models.map((id) => ({ id })) }));
    else if (request.url.endsWith('/chat/completions')) answer(JSON.parse(body), response);
    else response.end(JSON.stringify({ headers, body }));
  });
  const url = `https://localhost:${await listen(t, server, 'localhost')}/api/v1`;
  world.configure({ 'usai-url': url });
  return { url, requests, models, tls };
}
