import { join } from 'node:path';
import { databaseOf } from '../agents/opencode.ts';
import { openCodeEnv, providerKey } from '../agents/opencode-provider.ts';
import type { Backend } from '../backends/driver.ts';
import { Exit, Failure } from '../base/failure.ts';
import type { Say } from '../base/output.ts';
import type { Job, Sidecar } from '../protocol/job.ts';
import type { Settings } from '../settings/settings.ts';
import type { Ledger } from './ledger.ts';
import { stageHandover } from './opencode-handover.ts';
import type { Session } from './session.ts';
import type { Task } from './task.ts';

/** These only reach for hosts that are closed. */
const OFFLINE = { OPENCODE_DISABLE_AUTOUPDATE: '1', OPENCODE_DISABLE_MODELS_FETCH: '1' };

/** OpenCode sets these up at its first prompt. Asked for early, that happens while the executor is still loading. */
const SLOW_PARTS = ['/config/providers', '/experimental/tool/ids', '/api/agent'];

const NO_CATALOGUE = '/tmp/agor-sandbox-models.json';

/** Start-up work that is wasted when our USAi provider is all of OpenCode's settings. It is over half of the whole. */
const USAI_ONLY = {
  env: { OPENCODE_MODELS_PATH: NO_CATALOGUE },
  files: {
    [NO_CATALOGUE]: '{}',
    // In a fresh home it installs its plugin kit from npm. These two say that this is done.
    '~/.config/opencode/node_modules/.keep': '',
    '~/.config/opencode/package-lock.json': '{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}',
  },
};

/** The executor applies the same limits to the user's variables itself. */
const NOT_FOR_A_SHELL = /^(SHELL|USER|LOGNAME|BASH_ENV|ENV|LD_\w*|DYLD_\w*|PYTHON\w*)$/;

/** `opencode serve`, run beside the executor for one prompt. */
export class OpenCodeServer {
  readonly #task: Task;
  readonly #session: Session | undefined;
  readonly #settings: Settings;
  readonly #backend: Backend;
  /** The guest's command that brings the conversation in from another agent folder. */
  #handover: string[] | undefined;

  constructor(task: Task, session: Session | undefined, settings: Settings, backend: Backend) {
    this.#task = task;
    this.#session = session;
    this.#settings = settings;
    this.#backend = backend;
  }

  /** `lacksProgram` says that the executor is the host's, and that the host has no OpenCode. */
  problems(lacksProgram: boolean): Failure[] {
    const { usaiSecret, usaiKeyFile, acqAgent, image } = this.#settings;
    const problems: Failure[] = [];
    if (!this.#backend.secretStore && !this.#backend.key && usaiSecret && usaiKeyFile === undefined) {
      const fix = 'Name a file that holds it with --usai-key-file.';
      problems.push(new Failure(Exit.setup, 'OpenCode needs a USAi key.', fix));
    }
    if (lacksProgram && acqAgent !== 'opencode' && !image) {
      const fix = 'Install it with "npm install -g opencode-ai" where the daemon can find it.';
      problems.push(new Failure(Exit.setup, 'opencode is not on PATH.', fix));
    }
    return problems;
  }

  takeOver(ledger: Ledger, folder: string): void {
    const { sessionId } = this.#task;
    if (sessionId) this.#handover = stageHandover(ledger, folder, sessionId, this.#session);
  }

  /** Its part of the executor's job. */
  plan(state: string | undefined): Pick<Job, 'env' | 'files' | 'sidecars'> {
    const { sessionId } = this.#task;
    const isUsaiOnly = providerKey(this.#backend) !== undefined;
    const server = {
      argv: ['opencode', 'serve', '--hostname', '127.0.0.1', '--port', '{port}'],
      urlVariable: 'OPENCODE_SERVER_URL',
      readyPath: '/global/health',
      warmUp: SLOW_PARTS.map((path) => this.#inWorktree(path)),
      ...this.#conversationCheck(),
    };
    return {
      env: {
        ...(state && sessionId && { OPENCODE_DB: join(state, databaseOf(sessionId)) }),
        ...OFFLINE,
        ...(isUsaiOnly && USAI_ONLY.env),
      },
      files: isUsaiOnly ? USAI_ONLY.files : {},
      sidecars: [server],
    };
  }

  /** The settings that only a real run has, since USAi is asked for its models. */
  settingsEnv(instructions: string, say: Say): Promise<Record<string, string>> {
    return openCodeEnv(this.#settings, this.#backend, instructions, say, this.#session?.usaiModel);
  }

  /** The agent's shell is a child of the server, which never sees the payload, so these go ahead of it. */
  shellVariables(variables: Record<string, string>): Record<string, string> {
    const isUsable = ([name, value]: [string, string]) =>
      /^\w+$/.test(name) && !NOT_FOR_A_SHELL.test(name) && !value.includes('\0');
    return Object.fromEntries(Object.entries(variables).filter(isUsable));
  }

  #inWorktree(path: string): string {
    return `${path}?directory=${encodeURIComponent(this.#task.cwd ?? '/')}`;
  }

  /** OpenCode hangs without an error on a conversation that it does not know, so the guest asks it first. */
  #conversationCheck(): Pick<Sidecar, 'before' | 'needs'> {
    const id = this.#session?.conversationId;
    if (id === undefined) return { needs: [] };
    const message =
      `OpenCode's conversation ${id} is not in this branch's agent folder: it began outside the sandbox, ` +
      'or its state was dropped. Start a new session.';
    const path = this.#inWorktree(`/session/${encodeURIComponent(id)}`);
    return { before: this.#handover && { argv: this.#handover, message }, needs: [{ path, message }] };
  }
}
