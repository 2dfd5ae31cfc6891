import { expandPath } from '../base/paths.ts';
import { policyPath } from '../settings/service-options.ts';
import type { Command } from './command.ts';

export const SERVICE_COMMANDS: Record<string, Command> = {
  serve: {
    usage: 'builder|provisioner --port PORT',
    summary: 'run one host service alone, without a sandbox or a policy',
    details: 'Callers send the token that is in API_TOKEN. docs/reference/services.md lists the routes.',
    flags: {
      port: { value: 'PORT', help: 'the port to listen on; 0 picks a free one' },
      'bind-address': { value: 'ADDRESS', help: 'default: 127.0.0.1' },
      token: { value: 'TOKEN', help: 'instead of API_TOKEN; other users of this host can read it' },
      workspace: { value: 'DIR', help: 'the folder that the builder may build from' },
      'deliver-to': {
        value: 'DIR',
        help: 'the folder that the provisioner puts repositories in, and the builder may also read',
      },
    },
    mostWords: 1,
    load: () => import('../services/serve.ts'),
  },
  policy: {
    usage: 'check FILE SERVICE METHOD PATH | export',
    summary: "explain a policy's decision, or write the policy for OpenShell",
    details: `check exits 0 if the request is allowed and 1 if it is denied. FILE may be full-access or restricted.
export prints the rules of --policy for the services that --service and --services name.`,
    mostWords: 5,
    previews: true,
    async load() {
      const { runPolicy } = await import('../services/policy/command.ts');
      return {
        run: async (invocation) =>
          runPolicy(invocation, (text) => policyPath(text, (file) => expandPath(file, invocation.settings.home, '.'))),
      };
    },
  },
};
