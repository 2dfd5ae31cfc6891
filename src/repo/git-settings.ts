/* Which of git's settings are mere preferences: they run no program, and name no file, address or credential. */

/** Sections in which a setting is one, unless its name says otherwise. */
const PLAIN_SECTIONS = `add advice am apply author blame checkout clean color column commit commitgraph committer
  completion feature fetch format fsck gc grep i18n index init log mailinfo notes pack pretty pull push rebase repack
  rerere revert showbranch sparse splitindex stash status tag user versionsort worktree`.split(/\s+/);

/** Sections in which only what is listed below is one. Any section in neither list belongs to some other program. */
const GUARDED_SECTIONS = `alias annex branch browser bundle core credential diff difftool extensions filter fsmonitor
  git-p4 gitcvs gpg gui guitool help hook hooks http imap include includeif instaweb interactive lfs mailmap maintenance
  man merge mergetool pager promisor protocol receive remote remotes safe sendemail sequence sideband ssh submodule
  svn svn-remote tar trace2 trailer transfer uploadarchive uploadpack url web`.split(/\s+/);

const TELLING_NAME =
  /cmd|command|program|path|helper|hook|driver|tool|editor|pager|exec|script|shell|dir|file|ur[il]|proxy|template|(instructionformat|filterto|list|key|twohead|octopus)$/;

const BOOLEAN = /^(true|false|yes|no|on|off|0|1)$/i;
const WORDS = /^[\w,. -]*$/;
const REF = /^[^\s\\-][^\s\\]*$/;

const LISTED: [key: RegExp, value: RegExp][] = [
  [/^core\.(filemode|ignorecase|precomposeunicode|symlinks|sparsecheckout(cone)?|quotepath|longpaths)$/, BOOLEAN],
  [/^core\.(autocrlf|eol|safecrlf|whitespace|abbrev|compression|bigfilethreshold|logallrefupdates)$/, WORDS],
  [/^core\.(untrackedcache|preloadindex|splitindex|commitgraph|multipackindex|trustctime|checkstat)$/, WORDS],
  [/^core\.(fsync(method)?|loosecompression|deltabasecachelimit|packedgit\w+|warnambiguousrefs)$/, WORDS],
  [/^core\.comment(char|string)$/, /^\S+$/],
  // Their names only sound as if they took a file or a command.
  [/^(status\.(showuntrackedfiles|relativepaths)|feature\.manyfiles|rebase\.abbreviatecommands)$/, WORDS],
  [/^(commitgraph\.(read)?changedpaths|pack\.usepathwalk|format\.(filenamemaxlength|coverfromdescription))$/, WORDS],
  [/^blame\.ignorerevsfile$/, /^\.git-blame-ignore-revs$/],
  [/^(core|lfs)\.repositoryformatversion$/, /^[01]$/],
  [/^branch\..+\.(merge|(vscode|gh|github|gk)-[\w-]+|stgit\.stackformatversion)$/, REF],
  [/^branch\..+\.description$/, /^/],
  [/^branch\.(.+\.rebase|autosetupmerge|autosetuprebase|sort)$/, WORDS],
  [/^remote\.[^.]+\.(fetch|push|partialclonefilter|(gh|glab)-resolved|followremotehead)$/, REF],
  [/^remote\.[^.]+\.(prune|prunetags|promisor|skipfetchall|skipdefaultupdate)$/, BOOLEAN],
  [/^remote\.[^.]+\.tagopt$/, /^--(no-)?tags$/],
  [/^submodule\.(.+\.(active|shallow)|recurse)$/, BOOLEAN],
  [/^submodule\.(.+\.(branch|ignore)|active)$/, /^[\w./-]+$/],
  [/^submodule\.(.+\.fetchrecursesubmodules|fetchjobs|propagatebranches)$/, WORDS],
  [/^submodule\..+\.update$/, /^(checkout|rebase|merge|none)$/],
  [/^merge\.(ff|conflictstyle|log|stat|autostash|renames|renamelimit|directoryrenames|renormalize)$/, WORDS],
  [
    /^diff\.(algorithm|renames|renamelimit|context|colormoved|mnemonicprefix|noprefix|indentheuristic|submodule)$/,
    WORDS,
  ],
  [/^diff\.(ignoresubmodules|interhunkcontext|colormovedws|wserrorhighlight|relative|dirstat|stat\w+width)$/, WORDS],
  [/^(diff\..+\.(xfuncname|wordregex|binary)|merge\..+\.name)$/, /^.*$/],
  [/^merge\..+\.driver$/, /^true$/],
  [/^(help\.autocorrect|protocol\.version|maintenance\.(auto|strategy)|transfer\.fsckobjects)$/, WORDS],
  [/^http\.(postbuffer|version|lowspeed(limit|time))$/, /^[\w./]+$/],
  [/^alias\.[\w-]+$/, /^[a-z][a-z-]*( --?[a-z][a-z-]*)*$/],
  [/^lfs\.(.+\.)?(access|locksverify|concurrenttransfers|setlockablereadonly|allowincompletepush)$/, WORDS],
  [/^lfs\.fetch(include|exclude|recent\w+)$/, /^.*$/],
  [/^filter\.lfs\.(clean|smudge|process)$/, /^git-lfs (clean|smudge|filter-process)( --skip)?( -- %f)?$/],
  [/^filter\..+\.required$/, BOOLEAN],
];

function sectionOf(key: string): string {
  return key.slice(0, key.indexOf('.'));
}

export function belongsToGit(key: string): boolean {
  return PLAIN_SECTIONS.includes(sectionOf(key)) || GUARDED_SECTIONS.includes(sectionOf(key));
}

export function isPreference(key: string, value: string): boolean {
  const listed = LISTED.find(([pattern]) => pattern.test(key));
  if (listed) return listed[1].test(value);
  if (GUARDED_SECTIONS.includes(sectionOf(key))) return false;
  return !TELLING_NAME.test(key.slice(key.lastIndexOf('.') + 1)) && /^(?!!)[^\n\r]*$/.test(value);
}

/** Settings as the text of a config file. */
export function renderConfig(entries: [key: string, value: string][]): string {
  const quoted = (text: string) => `"${text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`;
  let text = '';
  let current: string | undefined;
  for (const [key, value] of entries) {
    const [first, last] = [key.indexOf('.'), key.lastIndexOf('.')];
    const section = key.slice(0, first) + (first === last ? '' : ` ${quoted(key.slice(first + 1, last))}`);
    if (section !== current) text += `[${section}]\n`;
    current = section;
    text += `\t${key.slice(last + 1)} = ${quoted(value)}\n`;
  }
  return text;
}
