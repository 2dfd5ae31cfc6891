import { HOOK_ADVICE } from '../../agor/advice.ts';

/** What ordinary programs print when the sandbox is the cause, and what to tell the user. */
export const COMMAND_ADVICE: [RegExp, string][] = [
  HOOK_ADVICE,
  [
    /sudo: .{0,40}("no new privileges"|must be owned by uid 0)|Unable to read \/etc\/apt\/sources\.list/,
    'this sandbox has no root. Install the program on the host, or in the image if the backend uses one.',
  ],
  [
    /ssh: Could not resolve hostname/,
    'SSH did not get out of the sandbox. Use an https:// address and allow its host. For origin, --allow origin does both.',
  ],
  [
    /^(?!ssh:).*(Name or service not known|Temporary failure in name resolution)/m,
    'a name did not resolve in the sandbox. A program that takes no proxy needs a rule with that very name, from before the sandbox was made: --allow NAME:PORT. In a pod, PORT must be 1024 or more.',
  ],
  [
    /(?<![\w./-])\/etc\/.{1,200}(No such file or directory|is not available)|No such file or directory: '\/etc\//,
    "a sandbox has only a part of the host's /etc, or its image's own. If the file is on the host and holds no secret, add --mount /etc/NAME:ro.",
  ],
  [
    /(preserving|setting) permissions for .{1,500}: Invalid argument/,
    'a file has an ACL that names other users or groups, and the sandbox cannot copy that. Have the program keep no permissions, as with cp -r in place of cp -a.',
  ],
  [
    /ping: socket: Operation not permitted/,
    'ping does not work in the sandbox. To try a host, use curl, which also shows the reason for a denial.',
  ],
  [
    /resource: '.*\/guest\/redirect\.cjs'/,
    "Node's permission model refused the file that leads Node to the gate. Start that program with NODE_OPTIONS= before it.",
  ],
];
