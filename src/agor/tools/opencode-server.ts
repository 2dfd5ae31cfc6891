import type { Job } from '../../guest/job.ts';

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

/** What a job needs in order to run `opencode serve` beside the executor. */
export function openCodeServer(directory: string, isUsaiOnly: boolean): Pick<Job, 'env' | 'files' | 'sidecars'> {
  const server = {
    argv: ['opencode', 'serve', '--hostname', '127.0.0.1', '--port', '{port}'],
    urlVariable: 'OPENCODE_SERVER_URL',
    readyPath: '/global/health',
    warmUp: SLOW_PARTS.map((path) => `${path}?directory=${encodeURIComponent(directory)}`),
    needs: [],
  };
  return {
    env: { ...OFFLINE, ...(isUsaiOnly && USAI_ONLY.env) },
    files: isUsaiOnly ? USAI_ONLY.files : {},
    sidecars: [server],
  };
}
