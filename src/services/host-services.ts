import { Exit, Failure } from '../base/failure.ts';
import { makePrivateDir } from '../base/files.ts';
import { randomHex } from '../base/ids.ts';
import { warn } from '../base/output.ts';
import { which } from '../base/paths.ts';
import { secretValues } from '../base/redact.ts';
import { LOOPBACK } from '../net/listen.ts';
import type { Attachment, AttachmentRequest, HostServices } from '../sandbox/services.ts';
import type { Settings } from '../settings/settings.ts';
import { fetchDescriptions, makeCatalog } from './catalog/catalog.ts';
import { instructions, type Offer } from './catalog/instructions.ts';
import {
  builtInCommand,
  configuredServices,
  deliveryFolder,
  isListed,
  programsOf,
  type Service,
  urlVariables,
} from './definitions.ts';
import { gatewayFor, serviceUrl } from './gateway/gateway.ts';
import { hidesJobs } from './policy/jobs.ts';
import { policyFor } from './policy/policy.ts';
import { type Launch, supervise } from './supervise.ts';
import { readGitToken } from './token.ts';

function launchOf(service: Service, settings: Settings, request: AttachmentRequest): Launch {
  const env = {
    AGOR_SANDBOX_NAME: request.name,
    ...(request.worktree && { AGOR_SANDBOX_WORKSPACE: request.worktree }),
  };
  if (!isListed(service)) {
    const argv = builtInCommand(service.name, settings, request);
    return { name: service.name, argv, cwd: '/', tokenOnArgv: false, env, isOurs: true };
  }
  const [named = '', ...args] = service.argv;
  const program = which(named);
  if (program) return { ...service, argv: [program, ...args], env: { ...service.env, ...env }, isOurs: false };
  const what = `service "${service.name}" runs ${JSON.stringify(named)}, which is not an executable file or on PATH.`;
  throw new Failure(Exit.setup, what, `Install it, or correct its command in ${settings.services}.`);
}

/** Reads the services file and the policy once, so that what was checked is what is enforced. */
export function openServices(settings: Settings): HostServices {
  const services = configuredServices(settings);
  const { policy, warnings } = policyFor(settings.policy, services);
  const provisions = settings.service.includes('provisioner');
  const gitToken = provisions && settings.gitTokenFile ? readGitToken(settings.gitTokenFile) : undefined;
  if (provisions && settings.allowRepo.length === 0) {
    warnings.push('the provisioner may clone nothing. Name repositories with --allow-repo.');
  }
  if (settings.dryRun) for (const warning of warnings) warn(`warning: ${warning}`);

  const attachment = (request: AttachmentRequest, offers: Offer[]): Attachment => ({
    endpoints: [{ host: LOOPBACK, port: request.port }],
    mounts: provisions ? [{ path: deliveryFolder(request), readOnly: false }] : [],
    env: Object.fromEntries(
      urlVariables(services).map(([variable, name]) => [variable, serviceUrl(request.port, name)]),
    ),
    secrets: {},
    context: instructions(offers),
  });

  return {
    sensitive: {
      trusted: [
        ['the policy', settings.policy],
        ['the services file', settings.services],
        ...services.filter(isListed).flatMap(programsOf),
      ],
      unseen: [['the git token file', settings.gitTokenFile]],
    },

    preview(request) {
      const names = services.map((service) => launchOf(service, settings, request).name);
      const offers = names.map((name) => ({ name, catalog: makeCatalog(name, policy(name), {}) }));
      return attachment(request, offers);
    },

    async start(lease, request, log) {
      const token = randomHex(48);
      log.secrets.hide(token, gitToken, ...services.filter(isListed).flatMap(({ env }) => secretValues(env)));
      for (const warning of warnings) log.say(`warning: ${warning}`);
      if (provisions) await lease.whileOpen(() => makePrivateDir(deliveryFolder(request)));
      const routed = await Promise.all(
        services.map(async (service) => {
          const upstream = await supervise(launchOf(service, settings, request), lease, log);
          const grants = policy(service.name);
          const catalog = makeCatalog(service.name, grants, await fetchDescriptions(upstream));
          return {
            name: service.name,
            upstream,
            grants,
            catalog,
            mustWait: !isListed(service) && hidesJobs(service.name, grants),
          };
        }),
      );
      const gateway = gatewayFor(routed, request.port, token, (line) => {
        log.record('gateway', Buffer.from(`agor-sandbox: gateway: ${line}\n`));
      });
      return { ...attachment(request, routed), gateway, secrets: { API_TOKEN: token } };
    },
  };
}
