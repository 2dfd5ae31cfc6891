import type { AgorConfig } from '../../agor/config.ts';
import { type AgorTraits, templateCosts } from '../../agor/installation.ts';
import { loginAdvice } from '../../agor/login-advice.ts';
import { type Check, caution, fault, ok } from '../../base/check.ts';
import { which } from '../../base/paths.ts';
import type { Settings } from '../../settings/settings.ts';
import { INIT } from './agor.ts';

/* Agor's features that lead around a sandbox, or that its users have to do without. Neither is OK. */

function checkEnvironments({ document }: AgorConfig, { isNew }: AgorTraits, { onHost, environments }: Settings): Check {
  const name = 'environments';
  const risk = "an agent can edit a branch's start script and have it run on the host";
  if (onHost.includes(name))
    return caution(name, `they run on the host, so ${risk}.`, `Drop "${name}" from --on-host to close this.`);
  const isOff = isNew
    ? document.getIn(['execution', 'managed_envs_execution_mode']) === 'webhook-only'
    : document.getIn(['execution', 'managed_envs_minimum_role']) === 'none';
  const turnOn = 'Run "agor-sandbox init --write --environments", and restart the daemon.';
  if (isOff) return caution(name, "they are off in Agor, so its Start button cannot start a branch's app.", turnOn);
  if (isNew) return ok(name, "their commands run in each branch's app.");
  if (!environments)
    return fault(name, `they are on in Agor, so ${risk}.`, `${INIT} Add --environments to leave them on.`);
  const fix = 'Have each call "agor-sandbox app", and read a branch\'s .agor.yml before you import it.';
  return caution(name, 'this Agor runs their commands on the host.', fix);
}

function checkTerminals({ document }: AgorConfig, traits: AgorTraits, { onHost }: Settings): Check {
  const name = 'terminals';
  const risk = "a task's token can reach its user's web terminal";
  const instead = 'On the host, "agor-sandbox run" opens a shell in a branch.';
  // New Agor starts no terminal under a template, whatever that allows.
  if (traits.isNew) return caution(name, 'this Agor has no web terminals under a template.', instead);
  if (onHost.includes(name))
    return caution(name, `they run on the host, so ${risk}.`, `Drop "${name}" from --on-host to close this.`);
  if (!traits.terminalSwitch || document.getIn(['execution', 'allow_web_terminal']) === false)
    return caution(name, "Agor's web terminals are off, since they would run on the host.", instead);
  return fault(name, `they are on in Agor, so ${risk}.`, `Set execution.allow_web_terminal: false. ${INIT}`);
}

function checkOpenCode({ isNew }: AgorTraits, { guestExecutor }: Settings): Check {
  const name = 'opencode';
  if (isNew)
    return caution(name, 'this Agor refuses OpenCode under any template.', 'Use Claude Code, Codex or Gemini.');
  if (!which('opencode') && !guestExecutor)
    return caution(
      name,
      'opencode is not on PATH, so its sessions fail.',
      'Run "npm install -g opencode-ai" if you use it.',
    );
  const fix = 'Keep "opencode serve" running on the host for that. No agent can reach it.';
  return caution(name, "each task starts its own server, which does not fill the model list in Agor's UI.", fix);
}

export function checkFeatures(config: AgorConfig, traits: AgorTraits, settings: Settings): Check[] {
  const [costs, logins] = [templateCosts(config, traits), loginAdvice(settings)];
  return [
    checkEnvironments(config, traits, settings),
    checkTerminals(config, traits, settings),
    ...(costs ? [caution('features', costs.what, costs.fix)] : []),
    checkOpenCode(traits, settings),
    caution('logins', logins.what, logins.fix),
  ];
}
