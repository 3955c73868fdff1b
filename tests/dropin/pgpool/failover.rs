use super::*;
use crate::support::{wait_for, wait_until};

const COMMAND: &str = "health_check_user = 'app'\nhealth_check_period = 1
    backend_data_directory2 = '/two'\nbackend_data_directory0 = '/zero'
    failover_command = 'echo %d %h %p %D %m %H %M %P %r %R %N %S 1%% >> HOME/calls'\n";

fn calls(running: &Running) -> String {
    wait_for(&format!("{} to run its command", running.name()), || {
        fs::read_to_string(running.home.path().join("calls")).ok().filter(|it| it.ends_with('\n'))
    })
}

#[test]
fn a_lost_standby_runs_the_command_with_the_same_arguments_unless_it_may_not() {
    let primary = primary();
    let standby = primary.standby();
    let mut servers = [primary, standby];
    let lines = nodes(&servers, &[1, 1]).replace("1 = ", "2 = ") + COMMAND;
    let [original, ours] = Setup::new(&lines).both();
    let spared = Setup::new(lines + "backend_flag2 = 'DISALLOW_TO_FAILOVER'").stillwell();
    original.connect(&[]);
    [&ours, &spared].iter().for_each(|running| running.wait_for_standbys(1));
    servers[1].stop();
    assert_eq!(calls(&ours), calls(&original));
    let Program::Stillwell(proxy) = &spared.program else { unreachable!() };
    proxy.wait_for_log("command is skipped");
    assert!(!spared.home.path().join("calls").exists());
}

#[test]
fn without_failback_a_lost_standby_stays_out_until_it_is_enabled_or_a_reload() {
    let primary = primary();
    let standby = primary.standby();
    let mut servers = [primary, standby];
    let lines =
        "health_check_period = 1\nauto_failback = off\nbackend_application_name1 = 'second'";
    let ours = Setup::new(nodes(&servers, &[0, 1]) + lines).stillwell();
    let Program::Stillwell(proxy) = &ours.program else { unreachable!() };
    let wait_for_state =
        |state| proxy.wait_for_metric("stillwell_postgres_server_state", &[("state", state)], 1);
    let reader = || ours.connect(&[]).value("select current_setting('port')");
    let enable = || drop(proxy.ctl(&["enable", "second"]).success());
    ours.wait_for_standbys(1);
    for attach in [&enable as &dyn Fn(), &|| proxy.signal(Signal::HUP)] {
        servers[1].stop();
        wait_for_state("down");
        servers[1].restart();
        wait_for_state("detached");
        assert_eq!(reader(), servers[0].port().to_string());
        attach();
        ours.wait_for_standbys(1);
        assert_eq!(reader(), servers[1].port().to_string());
    }
}

#[test]
fn a_writer_reads_its_write_where_the_original_would_read_stale() {
    let primary = primary();
    let standby = primary.standby();
    let servers = [primary, standby];
    let ours =
        Setup::new(nodes(&servers, &[0, 1]) + "statement_level_load_balance = on").stillwell();
    ours.wait_for_standbys(1);
    servers[1].pause_replay();
    let mut client = ours.connect(&[]);
    client.sql("insert into t values (7)");
    assert_eq!([(); 3].map(|()| client.value("select x from t")), ["7"; 3]);
    servers[1].resume_replay();
    let expected = format!("{}|7", servers[1].port());
    wait_until("a read on the standby", || {
        client.value("select current_setting('port'), x from t") == expected
    });
}

#[test]
fn a_write_that_the_list_of_functions_lacks_is_run_on_the_primary() {
    let ours =
        Setup::new(nodes(&*SERVERS, &[0, 1]) + "write_function_list = 'nextval'").stillwell();
    ours.wait_for_standbys(1);
    assert_eq!(ours.connect(&[]).value("select add()"), "9");
}

#[test]
fn raw_mode_uses_the_first_server_that_is_up() {
    let mut servers = [primary(), primary()];
    let both = Setup::new(nodes(&servers, &[1, 1]) + "backend_clustering_mode = 'raw'").both();
    let is_served_by = |running: &Running, server: &Postgres| {
        let mut psql = crate::support::psql(running.address, "app", "postgres");
        let finished = crate::support::finish(psql.args(["-c", "show port"]));
        finished.stdout.trim() == server.port().to_string()
    };
    assert!(both.iter().all(|running| is_served_by(running, &servers[0])));
    servers[0].stop();
    for running in &both {
        wait_until(running.name(), || is_served_by(running, &servers[1]));
    }
}
