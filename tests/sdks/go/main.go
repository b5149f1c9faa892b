package main

import (
	"context"
	"fmt"
	"log"
	"net/url"
	"os"
	"time"

	svix "github.com/svix/svix-webhooks/go"
	"github.com/svix/svix-webhooks/go/models"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	client := must(svix.New(os.Args[2], &svix.SvixOptions{ServerUrl: must(url.Parse(os.Args[1]))}))

	app := must(client.Application.Create(ctx, models.ApplicationIn{Name: "go"}, nil))
	must(client.Endpoint.Create(ctx, app.Id, models.EndpointIn{Url: os.Args[3]}, nil))
	order := models.MessageIn{EventType: "order.paid", Payload: map[string]any{"order": 7}}
	message := must(client.Message.Create(ctx, app.Id, order, nil))

	for tries := 0; tries < 200; tries++ {
		attempts := must(client.MessageAttempt.ListByMsg(ctx, app.Id, message.Id, nil)).Data
		if len(attempts) > 0 {
			fmt.Println(app.Id, message.Id, attempts[0].ResponseStatusCode)
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
	log.Fatal("No attempt was listed.")
}
