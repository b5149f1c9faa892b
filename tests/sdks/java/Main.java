import com.svix.Svix;
import com.svix.SvixOptions;
import com.svix.models.ApplicationIn;
import com.svix.models.EndpointIn;
import com.svix.models.MessageIn;
import java.net.URI;

public class Main {
    public static void main(String[] args) throws Exception {
        var options = new SvixOptions();
        options.setServerUrl(args[0]);
        var svix = new Svix(args[1], options);

        var app = svix.getApplication().create(new ApplicationIn().name("java")).getId();
        svix.getEndpoint().create(app, new EndpointIn().url(URI.create(args[2])));
        var order = new MessageIn().eventType("order.paid").payload("{\"order\":7}");
        var message = svix.getMessage().create(app, order).getId();

        for (int tries = 0; tries < 200; tries++) {
            var attempts = svix.getMessageAttempt().listByMsg(app, message).getData();
            if (!attempts.isEmpty()) {
                var status = attempts.get(0).getResponseStatusCode();
                System.out.println(app + " " + message + " " + status);
                System.exit(0);
            }
            Thread.sleep(100);
        }
        throw new IllegalStateException("No attempt was listed.");
    }
}
