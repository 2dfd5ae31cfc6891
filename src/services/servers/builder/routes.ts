import { createRoute, type OpenAPIHono, z } from '@hono/zod-openapi';
import { warn } from '../../../base/output.ts';
import type { Settings } from '../../../settings/settings.ts';
import {
  jobParams,
  jobRequest,
  jobSchema,
  jsonBody,
  jsonReply,
  replyStarted,
  replyStatus,
  startResponses,
  statusResponses,
  waitField,
} from '../job-replies.ts';
import { Jobs } from '../jobs.ts';
import { Builder, type BuildFields } from './builder.ts';
import { findEngine } from './find-engine.ts';
import { allowedReference, TAG } from './reference.ts';

const JOB_MS = 30 * 60_000;

const tag = z.string().max(255, { abort: true }).regex(TAG, 'must be an image name in lower case, such as app:1.0');
const path = z.string().min(1).max(1024);
const job = jobSchema(['building', 'pushing', 'completed', 'failed', 'cancelled'], {
  tag: z.string(),
  image_id: z.string().optional(),
  destination: z.string().optional(),
});

const build = createRoute({
  method: 'post',
  path: '/build',
  operationId: 'build_image',
  description: 'Builds a container image from files in your workspace. Base images must be in an allowed registry.',
  request: jsonBody(
    z.strictObject({
      tag: tag.describe("The image's name."),
      context_dir: path.default('.').describe('A folder in the workspace, relative to its root.'),
      dockerfile: path.default('Dockerfile').describe('A file in the workspace, relative to context_dir.'),
      wait: waitField(true),
    }),
  ),
  responses: startResponses(job),
});

const push = createRoute({
  method: 'post',
  path: '/push',
  operationId: 'push_image',
  description: "Pushes an image that you built to an allowed registry, with the host's login.",
  request: jsonBody(
    z.strictObject({
      tag: tag.describe('The name that the image was built under.'),
      destination: tag.optional().describe('Its name in the registry, if that is not its tag.'),
      wait: waitField(true),
    }),
  ),
  responses: startResponses(job),
});

const image = z.object({ tag: z.string(), id: z.string(), created: z.string() });
const images = createRoute({
  method: 'get',
  path: '/images',
  operationId: 'list_images',
  description: 'Lists the images that you built in this run.',
  responses: { 200: jsonReply('The images.', z.object({ images: z.array(image) })) },
});

const status = createRoute({
  method: 'get',
  path: '/jobs/{id}',
  operationId: 'job_status',
  description: 'Shows how far a job has come.',
  request: jobRequest,
  responses: statusResponses(job),
});

const log = createRoute({
  method: 'get',
  path: '/jobs/{id}/log',
  operationId: 'job_log',
  description: "Returns a build's output so far, as text.",
  request: { params: jobParams },
  responses: { 200: { description: 'The output.', content: { 'text/plain': { schema: z.string() } } } },
});

const cancel = createRoute({
  method: 'post',
  path: '/jobs/{id}/cancel',
  operationId: 'cancel_job',
  description: 'Ends a job that is still running.',
  request: { params: jobParams },
  responses: statusResponses(job),
});

export async function addBuilder(app: OpenAPIHono, settings: Settings, workspace: string | undefined) {
  const engine = await findEngine(settings);
  warn(
    `the builder uses ${engine.name}, with isolation ${settings.buildIsolation} and network ${settings.buildNetwork}.`,
  );
  const builder = new Builder(engine, settings, workspace);
  const jobs = new Jobs<BuildFields>(JOB_MS);

  app.openapi(build, (c) => {
    const { tag, context_dir: context, dockerfile, wait } = c.req.valid('json');
    const started = jobs.start({ status: 'building', tag }, (job) => builder.build(job, context, dockerfile));
    return replyStarted(c, started, wait);
  });
  app.openapi(push, (c) => {
    const { tag, destination, wait } = c.req.valid('json');
    const target = allowedReference(destination ?? tag, settings.allowRegistry);
    const image = builder.imageNamed(tag);
    const state = { status: 'pushing', tag, image_id: image.id, destination: target.full };
    const started = jobs.start(state, (job) => builder.push(job, image, target));
    return replyStarted(c, started, wait);
  });
  app.openapi(images, (c) => c.json({ images: [...builder.images.values()] }, 200));
  app.openapi(status, (c) => replyStatus(c, jobs.find(c.req.valid('param').id), c.req.valid('query').wait));
  app.openapi(log, (c) => c.text(builder.logOf(jobs.find(c.req.valid('param').id)), 200));
  app.openapi(cancel, (c) => {
    const found = jobs.find(c.req.valid('param').id);
    found.cancel();
    return replyStatus(c, found, 'true');
  });
  return jobs;
}
