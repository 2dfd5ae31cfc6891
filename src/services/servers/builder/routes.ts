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
  unusedFields,
  waitField,
  withMore,
} from '../job-replies.ts';
import { Jobs } from '../jobs.ts';
import { Builder, type BuildFields, type Sources } from './builder.ts';
import { findEngine } from './find-engine.ts';
import { allowedReference, TAG } from './reference.ts';

const JOB_MS = 30 * 60_000;

const tag = z.string().max(255, { abort: true }).regex(TAG, 'must be an image name in lower case, such as app:1.0');
const path = z.string().min(1).max(1024);
const job = jobSchema(['building', 'pushing', 'completed', 'failed', 'cancelled'], {
  tag: z.string(),
  image_id: z.string().optional(),
  destination: z.string().optional(),
  output: z.string().optional().describe("The end of a completed build's output."),
  note: z.string().optional(),
});

/** With BUILDKIT_SYNTAX, Docker would fetch and run another program in the engine's place. */
const buildArgs = z
  .record(
    z
      .string()
      .max(255)
      .regex(/^(?!BUILD(KIT|AH)_)[A-Z_]\w*$/i),
    z
      .string()
      .max(4096)
      .refine((value) => !value.includes('\0'), 'must not hold a NUL'),
  )
  .refine((args) => Object.keys(args).length <= 100, 'may have at most 100 names');

const build = createRoute({
  method: 'post',
  path: '/build',
  operationId: 'build_image',
  description: 'Builds a container image from files in your workspace, or in a provisioned repository.',
  request: jsonBody(
    z.strictObject({
      tag: tag.describe("The image's name."),
      context_dir: path
        .default('.')
        .describe('A folder in the workspace, relative to its root, or the "path" of a provisioned repository.'),
      dockerfile: path.default('Dockerfile').describe('A file, relative to context_dir.'),
      build_args: buildArgs.default({}).describe("Values for the Dockerfile's ARGs, by name."),
      target: z
        .string()
        .regex(/^[a-z][\w.-]{0,127}$/i, 'must name a stage')
        .optional()
        .describe('The stage to build, if not the last.'),
      ...unusedFields,
      wait: waitField,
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
      wait: waitField,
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

export async function addBuilder(app: OpenAPIHono, settings: Settings, sources: Sources) {
  const engine = await findEngine(settings);
  warn(
    `the builder uses ${engine.name}, with isolation ${settings.buildIsolation} and network ${settings.buildNetwork}.`,
  );
  const builder = new Builder(engine, settings, sources);
  const jobs = new Jobs<BuildFields>(JOB_MS);

  const registries = `Registries that are allowed, for base images and pushes: ${settings.allowRegistry.join(', ') || 'none'}.`;

  app.openapi(withMore(build, registries), (c) => {
    const { tag, wait, dest, ...request } = c.req.valid('json');
    const note = dest && 'No file is written at dest. The image stays with the builder, which can push it.';
    const started = jobs.start({ status: 'building', tag, note }, (job) => builder.build(job, request));
    return replyStarted(c, started, wait);
  });
  app.openapi(withMore(push, registries), (c) => {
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
