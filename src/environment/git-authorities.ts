import { formatHostPort, isWebUrl, urlHostPort } from '../base/hosts.ts';
import { expandPath } from '../base/paths.ts';
import type { ToolAuthority } from '../gate/rules.ts';
import { originAddress } from '../sandbox/allow.ts';
import type { HostGit } from '../workspace/host-git.ts';

/** `http.URL.sslCAInfo` is for that URL's host, and `http.sslCAInfo` for the origin's. A relative file is a task's to write. */
export function gitAuthorities({ user, repository, remote }: HostGit, home: string): ToolAuthority[] {
  return [...new Map([...user, ...repository])].flatMap(([key, file]) => {
    const [isNamed, url = ''] = /^http\.(?:(.+)\.)?sslcainfo$/.exec(key) ?? [];
    if (!isNamed || !/^[~/]/.test(file)) return [];
    const address = url === '' ? remote && originAddress(remote) : isWebUrl(url) && urlHostPort(url);
    return { file: expandPath(file, home, '/'), hosts: address ? [formatHostPort(address)] : [] };
  });
}
