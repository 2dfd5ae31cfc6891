import { OpenAPIHono, z } from '@hono/zod-openapi';
import type { MiddlewareHandler } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { HTTPException } from 'hono/http-exception';
import { errorText } from '../../base/failure.ts';
import { DEEPEST_JSON, nestingTracker } from '../../base/json.ts';
import { warn } from '../../base/output.ts';
import { packageVersion } from '../../base/package.ts';
import { toolsFromOpenApi } from '../catalog/tools.ts';
import { bearerCheck, LARGEST_BODY } from '../gateway/requests.ts';
import { INTERNAL, invalid, Refusal } from './refusal.ts';

/** The routes that need no token share a limit of this many calls a second. */
const MOST_OPEN_CALLS = 100;

function rateLimit(): MiddlewareHandler {
  let [second, calls] = [0, 0];
  return (_, next) => {
    const now = Math.floor(performance.now() / 1000);
    [second, calls] = [now, now === second ? calls + 1 : 1];
    if (calls > MOST_OPEN_CALLS) throw new Refusal(429, 'busy', 'Too many calls without a token. Wait a second.');
    return next();
  };
}

/** Every body is JSON, and `curl -d` labels it as a form unless it is told otherwise. */
const readAsJson: MiddlewareHandler = async (c, next) => {
  if (c.req.method !== 'POST') return next();
  c.req.raw.headers.set('content-type', 'application/json');
  if (nestingTracker()(Buffer.from(await c.req.text())) === 'too deep') {
    throw invalid(`The body is nested deeper than ${DEEPEST_JSON} levels.`);
  }
  return next();
};

function asRefusal(error: Error): Refusal {
  if (error instanceof Refusal) return error;
  if (error instanceof HTTPException && error.status === 400) return invalid('The body is not valid JSON.');
  warn(`a request failed: ${errorText(error)}`);
  return new Refusal(500, 'internal', INTERNAL);
}

/** What both servers share: the token, the limits, the form of errors, and discovery, which their routes generate. */
export function makeApp(title: string, token: string): OpenAPIHono {
  const app = new OpenAPIHono({
    defaultHook(result) {
      if (result.success) return;
      const causes = result.error.issues.map(({ path, message }) => `${z.core.toDotPath(path) || 'body'}: ${message}`);
      throw invalid(`${causes.slice(0, 5).join('; ').slice(0, 1000)}. /tools.json describes the fields.`);
    },
  });
  const refuseToken = bearerCheck(token);
  const tooLarge = () => {
    throw new Refusal(413, 'body_too_large', 'A body may have at most 1 MB.');
  };
  app.openAPIRegistry.registerComponent('securitySchemes', 'token', { type: 'http', scheme: 'bearer' });
  const info = { title, version: packageVersion() };
  const document = () => app.getOpenAPI31Document({ openapi: '3.1.0', info, security: [{ token: [] }] });
  const limited = rateLimit();
  app.get('/healthz', limited, (c) => c.json({ status: 'ok' }));
  app.get('/openapi.json', limited, (c) => c.json(document()));
  app.get('/tools.json', limited, (c) => c.json({ tools: toolsFromOpenApi(document()) }));

  app.use(async (c, next) => {
    const wrongToken = refuseToken(c.req.header('authorization'));
    if (wrongToken) return c.json({ error: 'unauthorized', detail: wrongToken }, 401, { 'www-authenticate': 'Bearer' });
    return next();
  });
  app.use(bodyLimit({ maxSize: LARGEST_BODY, onError: tooLarge }), readAsJson);

  app.notFound((c) => c.json({ error: 'not_found', detail: 'There is no such route. /tools.json lists them.' }, 404));
  app.onError((error, c) => {
    const { kind, message, status } = asRefusal(error);
    return c.json({ error: kind, detail: message }, status);
  });
  return app;
}
