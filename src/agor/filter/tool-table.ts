/* Agor's MCP tools that a task may call. Any other is refused, and so is one that a later Agor adds. */

export interface ToolRule {
  /** The least `--daemon-access` that opens it. */
  needs: 'branch' | 'user';
  /** Each session, task, branch, schedule and MCP server that its arguments name must be within the task's reach. */
  checksIds?: boolean;
  /** One of these arguments must be there, since without any the tool spans all users. */
  needsOneOf?: string[];
  /** It lists rows of all users, and those beyond the task's reach are taken out. */
  lists?: 'session' | 'schedule';
}

function each(names: string, rule: ToolRule): [string, ToolRule][] {
  return names.split(/\s+/).map((name) => [`agor_${name}`, rule]);
}

/** About the task's own session and user. */
const SELF = `search_tools models_list sessions_get_current sessions_get_current_context users_get_current
  mcp_servers_list mcp_servers_auth_status proxies_list proxies_get widgets_request_env_vars`;

/** What a team shares. */
const CANVAS = `boards_get boards_list boards_create boards_update boards_archive boards_unarchive
  card_types_get card_types_list card_types_create card_types_update card_types_delete
  cards_get cards_list cards_create cards_update cards_delete cards_archive cards_unarchive cards_move
  cards_set_position cards_bulk_create cards_bulk_update cards_bulk_move
  kb_get kb_search kb_history kb_put kb_link kb_graph_neighbors kb_namespaces_list kb_namespace_put
  branches_get branches_list branches_cleanup_candidates assistants_list analytics_leaderboard
  repos_get repos_list users_get users_list`;

const FAMILY = `sessions_get sessions_spawn sessions_prompt sessions_create sessions_update sessions_stop
  sessions_archive sessions_unarchive tasks_get branches_create branches_update branches_set_zone`;

const SCHEDULES = 'schedules_get schedules_create schedules_patch schedules_delete schedules_run_now';

export const TOOL_RULES = new Map<string, ToolRule>([
  ...each(SELF, { needs: 'branch' }),
  ...each(CANVAS, { needs: 'branch' }),
  ...each(FAMILY, { needs: 'branch', checksIds: true }),
  ...each('sessions_list', { needs: 'branch', lists: 'session' }),
  ...each('tasks_list', { needs: 'branch', checksIds: true, needsOneOf: ['sessionId'] }),
  ...each('messages_list', { needs: 'branch', checksIds: true, needsOneOf: ['sessionId', 'taskId'] }),
  ...each(SCHEDULES, { needs: 'user', checksIds: true }),
  ...each('schedules_list', { needs: 'user', lists: 'schedule' }),
]);

/** Calls the tool that its arguments name. */
export const EXECUTE_TOOL = 'agor_execute_tool';
