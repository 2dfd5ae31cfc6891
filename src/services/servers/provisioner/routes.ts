import { mkdir, rename, rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { createRoute, type OpenAPIHono, z } from '@hono/zod-openapi';
import { Exit, Failure } from '../../../base/failure.ts';
import { pathGlob } from '../../../base/glob.ts';
import { which } from '../../../base/paths.ts';
import type { Settings } from '../../../settings/settings.ts';
import { readGitToken } from '../../token.ts';
import {
  jobRequest,
  jobSchema,
  jsonBody,
  replyStarted,
  replyStatus,
  startResponses,
  statusResponses,
  unusedFields,
  withMore,
} from '../job-replies.ts';
import { type Job, Jobs } from '../jobs.ts';
import { forbidden, Refusal } from '../refusal.ts';
import { scratchFolder } from '../scratch.ts';
import { clone, type Source } from './clone.ts';
import { type Finding, findingSchema } from './finding.ts';
import { scan } from './scan.ts';

const JOB_MS = 10 * 60_000;

/** The severities that each value of --reject refuses. */
const REJECTED = { high: ['high'], medium: ['high', 'medium'], none: [] as string[] };

type Fields = Source & { commit?: string; path?: string; note?: string; findings: Finding[] };

const job = jobSchema(['cloning', 'scanning', 'copying', 'completed', 'rejected', 'failed', 'cancelled'], {
  repo: z.string(),
  ref: z.string(),
  commit: z.string().optional(),
  path: z.string().optional().describe('Where the repository is, once the job has completed.'),
  note: z.string().optional(),
  findings: z.array(findingSchema),
});

const provision = createRoute({
  method: 'post',
  path: '/repo/provision',
  operationId: 'provision_repo',
  description:
    'Clones an allowed repository, scans it, and delivers it to a new folder that the finished job names as "path".',
  request: jsonBody(
    z.strictObject({
      repo: z
        .string()
        .max(255, { abort: true })
        .regex(/^\.?\w[\w.-]*(\/\.?\w[\w.-]*)+$/, 'must be OWNER/NAME, with no host')
        .describe('OWNER/NAME on the git host.'),
      ref: z
        .string()
        .max(255, { abort: true })
        .regex(/^(?!.*\.\.)\w[\w./+@#=,\u00A1-\uFFFF-]*$/, 'must be a branch, a tag or a commit')
        .default('HEAD')
        .describe('A branch, a tag or a commit. HEAD is the default branch.'),
      wait: z.boolean().optional().describe('Answer when the job has ended. Without it, answer 202 with its id.'),
      ...unusedFields,
    }),
  ),
  responses: startResponses(job),
});

const status = createRoute({
  method: 'get',
  path: '/repo/status/{id}',
  operationId: 'repo_status',
  description: 'Shows how far a job has come, with its commit, findings and path once they are known.',
  request: jobRequest,
  responses: statusResponses(job),
});

async function deliver(job: Job<Fields>, staging: string, deliverTo: string, settings: Settings): Promise<void> {
  const { state, abort } = job;
  const folder = join(staging, state.id);
  await mkdir(folder);
  try {
    state.commit = await clone(state, folder, settings, abort);
    state.status = 'scanning';
    state.findings = await scan(folder, abort);
    if (state.findings.some(({ severity }) => REJECTED[settings.reject].includes(severity))) {
      throw new Refusal(
        422,
        'rejected',
        `${state.repo} was not delivered, because of its ${REJECTED[settings.reject].join(' or ')} findings. The user sets that level with --reject.`,
      );
    }
    state.status = 'copying';
    // The guest can write there, but a rename follows no link that it puts at the new name.
    const path = join(deliverTo, `${basename(state.repo).slice(0, 100)}-${state.id}`);
    await rename(folder, path);
    state.path = path;
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

export function addProvisioner(app: OpenAPIHono, settings: Settings, deliverTo: string | undefined) {
  const { allowRepo, gitTokenFile } = settings;
  if (deliverTo === undefined) {
    throw new Failure(Exit.usage, 'the provisioner has nowhere to put repositories.', 'Add --deliver-to DIR.');
  }
  if (!which('git')) throw new Failure(Exit.setup, 'the provisioner needs git on PATH.', 'Install it.');
  if (gitTokenFile) readGitToken(gitTokenFile);
  // Beside the delivery folder: out of the guest's sight, and on the same file system.
  const staging = scratchFolder(dirname(deliverTo), '.agor-clones-');
  const jobs = new Jobs<Fields>(JOB_MS);

  const rules =
    `Repositories that are allowed: ${allowRepo.join(', ') || 'none'}. ` +
    `Findings that reject one: ${REJECTED[settings.reject].join(' and ') || 'none'}. Any others are only reported.`;

  app.openapi(withMore(provision, rules), (c) => {
    // A caller who names a place expects the repository to be there when the answer comes.
    const { repo: named, ref, dest, wait = dest !== undefined } = c.req.valid('json');
    const note = dest && 'The repository is not put at dest. Use it at "path", where the builder can also read it.';
    const repo = named.replace(/\.git$/, '');
    if (!allowRepo.some((glob) => pathGlob(glob.replace(/\.git$/, '')).test(repo))) {
      const choice = allowRepo.length > 0 ? `Allowed: ${allowRepo.join(', ')}.` : 'None is allowed.';
      throw forbidden(`${repo} is not an allowed repository. ${choice} The user can add it with --allow-repo.`);
    }
    const state = { status: 'cloning', repo, ref, note, findings: [] };
    const started = jobs.start(state, (job) => deliver(job, staging, deliverTo, settings));
    return replyStarted(c, started, wait);
  });
  app.openapi(status, (c) => replyStatus(c, jobs.find(c.req.valid('param').id), c.req.valid('query').wait));
  return jobs;
}
