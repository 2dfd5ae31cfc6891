import { z } from '@hono/zod-openapi';
import type { Context } from 'hono';
import type { Job, JobState } from './jobs.ts';

export function jsonBody<T extends z.ZodType>(schema: T) {
  return { body: { required: true, content: { 'application/json': { schema } } } };
}

export function jsonReply<T extends z.ZodType>(description: string, schema: T) {
  return { description, content: { 'application/json': { schema } } };
}

export const waitField = z
  .boolean()
  .default(true)
  .describe('Answer when the job has ended. If false, answer 202 with its id.');

/** Prompts that were written for OpenShell send these, where a server has to copy files in and out. */
export const unusedFields = {
  sandbox: z.string().max(1024).optional().describe('Not needed.'),
  dest: z.string().max(1024).optional().describe('Not used.'),
};

/** A route whose description also says what the settings allow. */
export function withMore<T extends { description: string }>(route: T, more: string): T {
  return Object.assign(route, { description: `${route.description} ${more}` });
}

export const jobParams = z.object({ id: z.string() });
export const jobRequest = {
  params: jobParams,
  query: z.object({
    wait: z.enum(['true', 'false']).optional().describe('With wait=true, answer when the job has ended.'),
  }),
};

const cause = { error: z.string().optional(), detail: z.string().optional() };

export function jobSchema(states: string[], fields: z.ZodRawShape): z.ZodType<JobState> {
  return z.object({ ...fields, id: z.string(), status: z.enum(states), ...cause });
}

/** The responses of a route that starts a job. */
export function startResponses(job: z.ZodType<JobState>) {
  return {
    200: jsonReply('The job completed.', job),
    202: jsonReply('The job has begun.', job),
    default: jsonReply('The request was refused, or the job did not complete.', z.object(cause)),
  };
}

export function statusResponses(job: z.ZodType<JobState>) {
  return { 200: jsonReply('The job.', job), 404: jsonReply('There is no such job.', z.object(cause)) };
}

/** Answers the request that started a job. A caller who hangs up while waiting never learns its id, so it is ended. */
export async function replyStarted(c: Context, job: Job<object>, wait: boolean) {
  if (!wait) return c.json(job.state, 202);
  c.req.raw.signal.addEventListener('abort', () => job.cancel());
  await job.ended;
  return job.failure ? c.json(job.state, job.failure) : c.json(job.state, 200);
}

export async function replyStatus(c: Context, job: Job<object>, wait: string | undefined) {
  if (wait === 'true') await job.ended;
  return c.json(job.state, 200);
}
