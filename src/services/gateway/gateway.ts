import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { LOOPBACK } from '../../net/listen.ts';
import { DISCOVERY, decide, HEALTH, isOpenRoute } from '../policy/decide.ts';
import type { Grant } from '../policy/grant.ts';
import { forward, readBody, type Upstream } from './forward.ts';
import { bearerCheck } from './requests.ts';

export interface Routed {
  name: string;
  upstream: Upstream;
  grants: Grant[];
  /** Its routes, less those that the policy denies. */
  catalog: { openApi: object; tools: { endpoint: string }[] };
}

export function serviceUrl(port: number, name: string): string {
  return `http://${LOOPBACK}:${port}/${name}`;
}

function reply(response: ServerResponse, status: number, body: object, headers = {}): void {
  response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(`${JSON.stringify(body)}\n`);
}

function unavailable(response: ServerResponse, { name, upstream: { exitCode } }: Routed): void {
  const why = exitCode === undefined ? 'did not answer' : `has died, with exit code ${exitCode}`;
  reply(response, 502, { error: 'service_unavailable', detail: `Service "${name}" ${why}. Tell the user.` });
}

async function pass(service: Routed, request: IncomingMessage, path: string, response: ServerResponse) {
  const body = await readBody(request);
  if (!body) return reply(response, 413, { error: 'body_too_large', detail: 'A body may have at most 1 MB.' });
  if (service.upstream.exitCode !== undefined) return unavailable(response, service);
  await forward(service.upstream, request, path, body, response).catch(() => unavailable(response, service));
}

/** The service is not asked, so nothing from a caller without the token reaches it. */
function replyHealth(response: ServerResponse, service: Routed): void {
  if (service.upstream.exitCode === undefined) reply(response, 200, { status: 'ok' });
  else unavailable(response, service);
}

/** Serves each service under its name, at the gate's `port`. `record` gets one line for each decision. */
export function gatewayFor(
  services: Routed[],
  port: number,
  token: string,
  record: (line: string) => void,
): RequestListener {
  const refuseToken = bearerCheck(token);

  async function handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = '', url = '' } = request;
    // A query may hold a secret, and the rest is the guest's text.
    const asked = `${method} ${JSON.stringify(url.replace(/\?.*/s, '').slice(0, 200))}`;
    const [, name, rest = ''] = /^\/([\w-]+)([/?].*)?$/s.exec(url) ?? [];
    const wrongToken = refuseToken(request.headers.authorization);
    if (wrongToken && !isOpenRoute(method, rest.replace(/\?.*/s, ''))) {
      record(`denied ${asked}: it lacks the token`);
      return reply(response, 401, { error: 'unauthorized', detail: wrongToken }, { 'www-authenticate': 'Bearer' });
    }
    const service = services.find((each) => each.name === name);
    if (!service) {
      record(`denied ${asked}: it names no service`);
      const detail = `The path must start with one of: ${services.map((each) => `/${each.name}`).join(', ')}.`;
      return reply(response, 403, { error: 'policy_denied', detail });
    }

    const decision = decide(service.grants, method, rest.startsWith('/') ? rest : `/${rest}`);
    record(`${decision.allowed ? 'allowed' : 'denied'} ${asked}: ${decision.reason.slice(0, 300)}`);
    const { tools, openApi } = service.catalog;
    if (!decision.allowed) {
      const allowed = [...tools.map(({ endpoint }) => endpoint), ...DISCOVERY.map((path) => `GET ${path}`)];
      const { reason: detail, rule, target } = decision;
      const denial = { error: 'policy_denied', detail, policy: name, rule, method, path: target?.path, allowed };
      return reply(response, 403, denial);
    }
    const { path, forward: normal } = decision.target;
    if (!isOpenRoute(method, path)) return pass(service, request, normal, response);
    if (path === HEALTH) return replyHealth(response, service);
    const servers = [{ url: serviceUrl(port, service.name) }];
    reply(response, 200, path === '/tools.json' ? { tools } : { ...openApi, servers });
  }

  // Only a caller that hangs up in the middle of its request gets here with an error.
  return (request, response) => handle(request, response).catch(() => response.destroy());
}
