import type { Finding } from './finding.ts';

interface HookRule {
  path: RegExp;
  /** Without it, the file's presence is enough. */
  text?: RegExp;
  severity: Finding['severity'];
  description: string;
}

const key = (names: string) => new RegExp(`"(${names})"\\s*:`, 'i');

const RUNS_COMMAND = key(
  'command|apiKeyHelper|awsAuthRefresh|awsCredentialExport|otelHeadersHelper|\\w*(discovery|call)Command|plugin',
);

/** High is what a tool runs unasked once it works in the folder. Medium runs once somebody installs or trusts it. */
const RULES: HookRule[] = [
  {
    path: /(^|\/)\.(husky|githooks|git-hooks)\/(?!.*\.(md|txt|sample)$)[^./][^/]*$/i,
    severity: 'medium',
    description: 'a git hook, which runs once it is installed',
  },
  {
    path: /(^|\/)config$/i,
    text: /^(?=.*\[core\]).*\b(fsmonitor|hooksPath|sshCommand|pager|editor)\s*=/is,
    severity: 'high',
    description: "an embedded repository's settings, which make git run a command",
  },
  {
    path: /(^|\/)\.gitmodules$/i,
    text: /\b(update\s*=\s*"?!|url\s*=\s*"?(-|\w+::|file:|\/))/i,
    severity: 'high',
    description: 'a submodule that runs a command or names a local path',
  },
  {
    path: /(^|\/)\.vscode\/tasks\.json$|\.code-workspace$/i,
    text: /folderOpen/i,
    severity: 'medium',
    description: 'a task that runs when the folder is opened and trusted',
  },
  {
    // Claude Code and Gemini ask for trust only on a terminal, and OpenCode never does.
    path: /(^|\/)(\.(claude|gemini|opencode)\/(settings|mcp|hooks)[\w.]*|opencode)\.jsonc?$/i,
    text: RUNS_COMMAND,
    severity: 'high',
    description: 'agent settings that run a command',
  },
  {
    path: /(^|\/)(\.(cursor|vscode|codex)\/(settings|mcp|hooks)[\w.]*|\.mcp)\.jsonc?$/i,
    text: RUNS_COMMAND,
    severity: 'medium',
    description: 'settings that run a command once they are trusted',
  },
  {
    path: /(^|\/)\.codex\/config\.toml$/i,
    text: /\b(command|notify)["']?\s*=/,
    severity: 'medium',
    description: 'settings that run a command once they are trusted',
  },
  {
    path: /(^|\/)\.opencode\/(plugin|tool)s?\/.*\.[cm]?[jt]s$/i,
    severity: 'high',
    description: 'a plugin that the agent loads when it starts',
  },
  {
    path: /(^|\/)\.gitattributes$/i,
    text: /^[^#\n]*\sfilter=(?!lfs(\s|$))/m,
    severity: 'medium',
    description: 'a filter that git runs if it is configured',
  },
  { path: /(^|\/)\.envrc$/i, severity: 'medium', description: 'a script that direnv runs once it is allowed' },
  {
    path: /(^|\/)\.?devcontainer\.json$/i,
    text: key('initializeCommand'),
    severity: 'medium',
    description: 'a command that runs outside the dev container',
  },
];

/** A JSON reader takes \u0063ommand for command. */
function unescaped(text: string): string {
  return text.replace(/\\u([0-9a-f]{4})/gi, (_, code) => String.fromCharCode(Number.parseInt(code, 16)));
}

export function mayBeHook(path: string): boolean {
  return RULES.some((rule) => rule.path.test(path));
}

/** A clone brings none of the remote's own hooks, so this looks for the tracked files that do the same. */
export function hookFindings(path: string, text: string): Finding[] {
  return RULES.filter((rule) => rule.path.test(path) && (rule.text?.test(unescaped(text)) ?? true)).map(
    ({ severity, description }) => ({ type: 'executable_hook', severity, path, description }),
  );
}
