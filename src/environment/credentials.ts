import { resolve } from 'node:path';
import { readText } from '../base/files.ts';
import { contains, realPath, tryLstat } from '../base/paths.ts';

/** Below the home folder. One with a pattern holds a credential only if its text matches. */
const CREDENTIALS: [path: string, pattern?: RegExp][] = [
  ...`.ssh .gnupg .aws .azure .kube .password-store .netrc .git-credentials .pgpass .my.cnf .vault-token .pypirc
    .docker/config.json .config/gh .config/glab-cli .config/gcloud .config/git/credentials .config/containers/auth.json
    .terraform.d/credentials.tfrc.json .gem/credentials .cargo/credentials .cargo/credentials.toml .m2/settings-security.xml
    .claude.json .claude/.credentials.json .codex/auth.json .gemini/oauth_creds.json .gemini/.env .local/share/keyrings
    .local/share/opencode/auth.json .local/share/acq/secrets .local/share/uv/credentials .config/pypoetry/auth.toml`
    .split(/\s+/)
    .map((path): [string] => [path]),
  ...`.npmrc .yarnrc.yml .bunfig.toml .m2/settings.xml .gradle/gradle.properties .cargo/config.toml .config/pip/pip.conf
    .pip/pip.conf .config/uv/uv.toml .config/go/env .condarc .bundle/config .claude/settings.json .codex/config.toml`
    .split(/\s+/)
    .map((path): [string, RegExp] => [path, /_auth|token|passw|secret|api_?key|:\/\/[^\s/]*@/i]),
];

/** The known credential file that showing `path` would expose. Both are real paths. */
export function credentialIn(path: string, home: string, more: string[] = []): string | undefined {
  const known = [...CREDENTIALS, ...more.map((file): [string, RegExp] => [file, /_auth|:\/\/[^\s/]*@/i])];
  return known.flatMap(([name, pattern]) => {
    const file = realPath(resolve(home, name));
    const overlaps = tryLstat(file) && (contains(path, file) || contains(file, path));
    return overlaps && (!pattern || pattern.test(readText(file) ?? '')) ? file : [];
  })[0];
}
