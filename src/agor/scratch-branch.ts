import { existsSync, rmdirSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { asFailure, Exit, Failure } from '../base/failure.ts';
import { listDir } from '../base/files.ts';
import { warn } from '../base/output.ts';
import type { Api, Row } from './login.ts';

const UPKEEP_MS = 120_000;

export interface ScratchBranch {
  id: string;
  name: string;
  path: string;
}

async function untilReady(api: Api, path: string, statusKey: 'clone_status' | 'filesystem_status'): Promise<Row> {
  for (const deadline = Date.now() + UPKEEP_MS; ; await sleep(250)) {
    const row = await api('GET', path);
    const status = row[statusKey];
    if (status === 'ready') return row;
    if (status === 'failed' || Date.now() > deadline) {
      const reason = row.error_message ?? row.clone_error?.message ?? `it is ${status}`;
      throw new Failure(Exit.setup, `Agor could not set up ${path}: ${reason}`, 'Run "agor-sandbox doctor".');
    }
  }
}

/** Runs `work` in a branch of a new clone of `source`, and removes both whatever happens. */
export async function inScratchBranch(
  api: Api,
  source: string,
  storage: 'worktree' | 'clone',
  work: (branch: ScratchBranch) => Promise<void>,
): Promise<void> {
  const name = basename(source);
  const slug = `agor-sandbox/${name}`;
  const repoId = (await api('POST', '/repos/clone', { url: source, slug })).repo_id;
  let branchesFolder: string | undefined;
  try {
    await untilReady(api, `/repos/${repoId}`, 'clone_status');
    const boardId = (await api('GET', '/boards')).rows[0]?.board_id;
    const wanted = { name, ref: name, createBranch: true, sourceBranch: 'main', storage_mode: storage, boardId };
    const id = (await api('POST', `/repos/${repoId}/branches`, wanted)).branch_id ?? '';
    const path = (await untilReady(api, `/branches/${id}`, 'filesystem_status')).path ?? '';
    if (!existsSync(path)) {
      throw new Failure(
        Exit.setup,
        `the branch's folder ${path} is not on this host.`,
        "Run verify on the daemon's host, as its user.",
      );
    }
    branchesFolder = dirname(path);
    await work({ id, name, path });
  } finally {
    // Deleting the repository takes its branch and session with it.
    const tell = (error: unknown) => warn(`remove the repository ${slug} in Agor yourself: ${asFailure(error).what}`);
    await api('DELETE', `/repos/${repoId}?cleanup=true`).catch(tell);
    if (branchesFolder?.endsWith(slug) && existsSync(branchesFolder) && listDir(branchesFolder).length === 0)
      rmdirSync(branchesFolder);
  }
}
