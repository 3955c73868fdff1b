import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;

/** Where JDBC's reads go, and what it makes of a lost server. */
public class Standbys {
    public static void main(String[] arguments) throws Exception {
        var variables = System.getenv();
        String url = String.format("jdbc:postgresql://%s:%s/%s",
                variables.get("PGHOST"), variables.get("PGPORT"), variables.get("PGDATABASE"));
        Connection client = DriverManager.getConnection(url, variables.get("PGUSER"), variables.get("PGPASSWORD"));
        PreparedStatement which = client.prepareStatement(
                "select current_setting('port') = ? from generate_series(1, 5)");
        which.setString(1, variables.get("STANDBY"));
        which.setFetchSize(2);
        for (int run = 0; run < 8; run++) {
            expectRows(which, true);
        }
        lose(client, "08007");
        client.setAutoCommit(false);
        for (int run = 0; run < 12; run++) {
            boolean isReadOnly = run % 2 == 0;
            client.setReadOnly(isReadOnly);
            expectRows(which, isReadOnly);
            client.commit();
            expectRows(which, isReadOnly);
            lose(client, "40001");
            client.rollback();
        }
        System.out.println("done");
    }

    static void expectRows(PreparedStatement which, boolean isOnStandby) throws SQLException {
        ResultSet rows = which.executeQuery();
        for (int row = 0; row < 5; row++) {
            if (!rows.next() || rows.getBoolean(1) != isOnStandby) {
                throw new AssertionError("on the standby: expected " + isOnStandby);
            }
        }
    }

    static void lose(Connection client, String state) throws SQLException {
        try {
            client.createStatement().execute("select pg_terminate_backend(pg_backend_pid())");
            throw new AssertionError("no error");
        } catch (SQLException error) {
            if (!state.equals(error.getSQLState())) {
                throw error;
            }
        }
    }
}
